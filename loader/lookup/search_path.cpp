#include "loader/lookup/search_path.h"

#include "loader/gpu/image.h"
#include "support/error.h"
#include "support/text.h"

namespace kb {

std::string FeatureConflict::str() const {
  return quote(object) + " is built for " + printable(built_for.str()) + ", and cannot run on " +
         device.str();
}

SearchPath::SearchPath(std::vector<std::unique_ptr<BundleFile>> files) : files_(std::move(files)) {
  if (files_.empty()) throw Error("a search path needs at least one bundle");
}

std::string SearchPath::name() const { return join(files_, " + ", &BundleFile::path); }

std::set<std::string> SearchPath::target_names() const {
  std::set<std::string> names;
  for (const auto& file : files_) {
    const std::vector<Target> targets = file->targets();
    for (const Target& target : targets) names.insert(target.str());
    if (!targets.empty()) continue;
    for (const TargetId& id : file->objects().target_ids()) names.insert(id.str());
  }
  return names;
}

std::set<std::string> SearchPath::op_names() const {
  std::set<std::string> names;
  for (const auto& file : files_) {
    for (const std::string_view name : file->op_names()) names.emplace(name);
  }
  return names;
}

std::set<std::string> SearchPath::object_names() const {
  std::set<std::string> names;
  for (const auto& file : files_) {
    file->objects().for_each([&](const ObjectEntry& object) { names.insert(object.name); });
  }
  return names;
}

std::set<std::string> SearchPath::member_names() const {
  std::set<std::string> names;
  for (const auto& file : files_) {
    if (file->members() == nullptr) continue;
    file->members()->for_each([&](const ObjectEntry& member) { names.insert(member.name); });
  }
  return names;
}

std::set<std::string> SearchPath::project_names() const {
  std::set<std::string> names;
  for (const auto& file : files_) names.merge(file->project_id().names);
  return names;
}

Schema SearchPath::find_schema(const std::string& op) const {
  std::optional<Schema> schema;
  for (const auto& file : files_) {
    const std::unique_ptr<OpEntry> entry = file->find_op(op);
    if (!entry) continue;
    if (!schema) schema = entry->schema();
    if (!std::ranges::equal(schema->key, entry->schema().key, {}, &KeyColumn::name,
                            &KeyColumn::name)) {
      throw Error(name(), "these bundles have different key columns for " + quote(op));
    }
    const auto is_text = [](const KeyColumn& column) { return column.type == ColumnType::text; };
    const auto odd = std::ranges::mismatch(schema->key, entry->schema().key, {}, is_text, is_text);
    if (odd.in1 != schema->key.end()) {
      throw Error(name(), "the key column " + quote(odd.in1->name) + " of " + quote(op) +
                              " is text in only some of these bundles; set it in the op's `types`");
    }
  }
  if (schema) return *schema;
  const std::set<std::string> ops = op_names();
  throw Error(KB_NOT_FOUND, name(),
              "there is no op " + quote(op) + "; the bundle has " +
                  (ops.empty() ? "none" : join(ops, ", ", printable)));
}

void SearchPath::require_support(const Gpu& gpu) const {
  for (const auto& file : files_) {
    for (const Target& target : file->targets()) {
      if (suitability({target.arch}, gpu.id)) return;
    }
    for (const TargetId& id : file->objects().target_ids()) {
      if (suitability(id, gpu.id)) return;
    }
  }
  const std::set<std::string> targets = target_names();
  throw Error(KB_UNSUPPORTED_DEVICE, name(),
              "the bundle holds nothing for " + printable(gpu.str()) +
                  (targets.empty() ? "" : "; it was built for " + join(targets, ", ", printable)));
}

std::vector<ObjectLocation> SearchPath::find_objects(const Gpu& gpu,
                                                     std::string_view object) const {
  std::vector<ObjectLocation> found;
  for (const auto& file : files_) {
    if (const auto frame = file->objects().find(gpu, object)) found.push_back({file.get(), *frame});
  }
  if (!found.empty()) return found;
  require_support(gpu);
  const std::optional<FeatureConflict> conflict = feature_conflict(gpu, object);
  throw Error(KB_NOT_FOUND, name(),
              "there is no object " + quote(object) + " for " + printable(gpu.str()) +
                  (conflict ? "; it is built for " + conflict->built_for.str() : ""));
}

std::optional<ObjectEntry> SearchPath::choose_object(const Gpu& gpu,
                                                     std::string_view object) const {
  for (const auto& file : files_) {
    if (auto entry = file->objects().choose(gpu, object)) return entry;
  }
  return std::nullopt;
}

ObjectLocation SearchPath::find_member(const std::optional<Gpu>& gpu,
                                       std::string_view member) const {
  for (const auto& file : files_) {
    const ObjectDirectory* const members = file->members();
    if (members == nullptr) continue;
    for (const TargetId& id : gpu ? std::vector{gpu->id} : members->target_ids()) {
      if (const auto frame = members->find({id}, member)) return {file.get(), *frame};
    }
  }
  throw Error(KB_NOT_FOUND, name(),
              "there is no member " + quote(member) + (gpu ? " for " + printable(gpu->str()) : ""));
}

std::optional<TargetId> SearchPath::conflicting_target_id(const Gpu& gpu) const {
  for (const auto& file : files_) {
    for (const TargetId& id : file->objects().target_ids()) {
      if (suitability(id, {gpu.id.arch}) && !suitability(id, gpu.id)) return id;
    }
  }
  return std::nullopt;
}

std::optional<FeatureConflict> SearchPath::feature_conflict(const Gpu& gpu,
                                                            std::string_view object) const {
  if (choose_object(gpu, object)) return std::nullopt;
  const std::optional<ObjectEntry> other =
      choose_object({.id = {gpu.id.arch}, .chip = gpu.chip}, object);
  if (!other) return std::nullopt;
  return FeatureConflict{std::string(object), other->target, gpu.id};
}

std::set<std::string> SearchPath::symbols(const Gpu& gpu, std::string_view object) const {
  std::set<std::string> symbols;
  for (const auto [file, frame] : find_objects(gpu, object)) {
    for (Signature& kernel : read_kernels(file->frames().read(frame))) {
      symbols.insert(std::move(kernel.symbol));
    }
  }
  return symbols;
}

}  // namespace kb
