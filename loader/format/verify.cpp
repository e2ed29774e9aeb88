#include <algorithm>
#include <tuple>

#include "loader/format/bundle_file.h"
#include "loader/format/model/object_name.h"
#include "support/error.h"

namespace kb {
namespace {

[[noreturn]] void damaged(const BundleFile& file, const std::string& what) {
  throw Error(KB_DAMAGED, file.path(), "the bundle is damaged: " + what);
}

template <typename Item>
void require_ascending(const BundleFile& file, const std::vector<Item>& items, const char* what) {
  if (std::ranges::adjacent_find(items, std::greater_equal()) != items.end()) {
    damaged(file, std::string("the ") + what + " are out of order");
  }
}

// Tools make the paths of files from objects' names, arches and variants' folders.
void verify_names(const BundleFile& file) {
  const auto check = [&](std::string_view name, const std::string& what) {
    if (const auto fault = object_name_fault(name)) {
      damaged(file, quote(name) + " cannot name " + what + ": " + *fault);
    }
  };
  file.for_each_file([&](const ObjectEntry& object) { check(object.name, "an object"); });
  for (const TargetId& id : file.objects().target_ids()) check(id.arch, "an arch");
  for (const Target& target : file.targets()) check(target.arch, "an arch");
  for (const Variant& variant : file.objects().variants()) {
    check(variant.arch, "an arch");
    check(variant.folder, "a variant's folder");
  }
}

void verify_objects(const BundleFile& file) {
  require_ascending(file, file.objects().target_ids(), "target IDs");
  require_ascending(file, file.objects().variants(), "variants");
  std::vector<bool> decoded(file.frames().size());
  ObjectEntry previous;
  file.for_each_file([&](const ObjectEntry& object) {
    if (std::tie(object.is_member, object.name, object.target) <=
        std::tie(previous.is_member, previous.name, previous.target)) {
      damaged(file, "the objects are out of order");
    }
    previous = object;
    if (object.frame < decoded.size() && decoded[object.frame]) return;
    try {
      file.frames().read(object.frame);
    } catch (const Error& error) {
      throw Error(KB_DAMAGED, file.path(),
                  "cannot read " + quote(object.name) + " for " + printable(object.target.str()) +
                      ": " + std::string(error.cause()));
    }
    decoded[object.frame] = true;
  });

  // Reading counts only the links that it has to decode, and the cache hides the others.
  std::vector<uint64_t> depths;
  while (depths.size() < file.frames().size()) {
    const std::optional<uint64_t> base = file.frames().entry(depths.size()).base;
    depths.push_back(base ? depths[*base] + 1 : 0);
    if (depths.back() > max_chain_depth) damaged(file, "a chain of bases is too long");
  }
}

void verify_table(const BundleFile& file, const Table& table) {
  for (uint64_t row = 0; row < table.size(); ++row) {
    table.row(row);
    for (size_t i = 0; i < table.schema().key.size(); ++i) table.key_cell(row, i);
    for (size_t i = 0; i < table.schema().config.size(); ++i) table.config_cell(row, i);
    for (size_t i = 0; table.kernel_number(row, i);) ++i;
  }
  table.verify_indexes();
  const Gpu any_chip = {.id = {table.target().arch}};
  std::vector<Gpu> gpus = {any_chip};
  for (const Variant& variant : file.objects().variants()) {
    gpus.push_back({.id = any_chip.id, .chip = variant.chip});
  }
  for (uint64_t kernel = 0; kernel < table.kernel_count(); ++kernel) {
    const KernelRecord record = table.kernel(kernel);
    if (!record.unit_objects.empty() && std::ranges::count(record.objects(), record.object) == 0) {
      damaged(file, "a unit's object is not among its objects");
    }
    for (const std::string_view object : record.objects()) {
      const auto has_object = [&](const Gpu& gpu) {
        return file.objects().find(gpu, object).has_value();
      };
      if (std::ranges::none_of(gpus, has_object)) {
        damaged(file, "a row needs the object " + quote(object) + ", which is missing");
      }
    }
  }
}

}  // namespace

void verify(const BundleFile& file) {
  file.verify_index();
  file.project_id();
  file.provenance();
  require_ascending(file, file.targets(), "targets");
  require_ascending(file, file.op_names(), "ops");
  verify_names(file);
  verify_objects(file);
  file.frames().verify_stored_bytes();
  for (const std::string_view name : file.op_names()) {
    const std::unique_ptr<OpEntry> op = file.find_op(name);
    for (size_t table = 0; table < op->targets().size(); ++table) {
      verify_table(file, *op->table(table));
    }
  }
}

}  // namespace kb
