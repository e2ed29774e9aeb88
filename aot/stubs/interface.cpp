#include "aot/stubs/interface.h"

#include <map>
#include <set>

#include "aot/stubs/identifiers.h"
#include "bundler/input/reader.h"
#include "loader/gpu/image.h"
#include "support/host/amounts.h"
#include "support/host/glob.h"
#include "support/text.h"
#include "support/utf8.h"

namespace aot::stubs {
namespace {

constexpr size_t max_parameters = 512;  // a kernel with more gets a stub that takes any

// The names that each scope of the generated code has besides the bundle's.
constexpr std::string_view beside_stubs = "bundle flags";
constexpr std::string_view beside_settings =
    "Found Kernel Launcher UntypedLauncher get_global handle kernel launch launch_packed "
    "launch_with load name number objects read_global row set_global setting";

// Both APIs take a name as UTF-8 that ends at a NUL.
bool can_be_asked_for(std::string_view name) {
  return name.find('\0') == std::string_view::npos && kb::is_utf8(name);
}

Parameter common_part(const Parameter& a, const Parameter& b) {
  Parameter common = {.size = a.size == b.size ? a.size : 0};
  if (a.type.kind != b.type.kind) return common;
  common.type = {a.type.kind, a.type.number == b.type.number ? a.type.number : "",
                 a.type.is_const && b.type.is_const, a.type.is_volatile && b.type.is_volatile};
  return common;
}

// What some kernels' parameters have in common.
class CommonParameters {
 public:
  void add(const std::optional<std::vector<Parameter>>& other) {
    if (std::exchange(is_empty_, false)) {
      list_ = other;
    } else if (list_ && other && list_->size() == other->size()) {
      std::ranges::transform(*list_, *other, list_->begin(), common_part);
    } else {
      list_.reset();
    }
  }

  bool is_empty() const { return is_empty_; }
  const std::optional<std::vector<Parameter>>& list() const { return list_; }

 private:
  bool is_empty_ = true;
  std::optional<std::vector<Parameter>> list_;
};

// One symbol in all the builds of an object.
struct KernelBuilds {
  std::string words;
  CommonParameters parameters;
};

struct ObjectBuilds {
  bool needs_stubs = false;
  std::map<std::string, KernelBuilds> kernels;
};

using Objects = std::map<std::string, ObjectBuilds>;

void add_build(const kb::Signature& signature, KernelBuilds& builds) {
  const kb::Prototype prototype = kb::read_prototype(signature);
  builds.words = kb::join(prototype.words, " ");
  std::optional<std::vector<Parameter>> parameters;
  if (signature.parameters.size() <= max_parameters) {
    parameters.emplace();
    for (const kb::ParameterType& type : prototype.parameters) {
      parameters->push_back({type, signature.parameters[parameters->size()].size});
    }
  }
  builds.parameters.add(parameters);
}

// "a/b.co" for "a/<folder>/b.co", which is how a caller gets the build for its chip.
std::string name_without_variant(const kb::ObjectEntry& object,
                                 const std::vector<kb::Variant>& variants) {
  std::vector<std::string_view> parts = kb::split(object.name, "/");
  for (const kb::Variant& variant : variants) {
    if (parts.size() < 2 || variant.arch != object.target.arch) continue;
    if (parts[parts.size() - 2] != variant.folder) continue;
    parts.erase(parts.end() - 2);
    break;
  }
  return kb::join(parts, "/");
}

Objects read_objects(const kb::BundleFile& file) {
  // In the order of the frames, each base is still in the cache when it is needed.
  std::map<uint64_t, std::vector<kb::ObjectEntry>> by_frame;
  file.objects().for_each(
      [&](const kb::ObjectEntry& each) { by_frame[each.frame].push_back(each); });
  const std::vector<kb::Variant> variants = file.objects().variants();
  Objects objects;
  for (const auto& [frame, entries] : by_frame) {
    const std::vector<kb::Signature> kernels = kb::read_kernels(file.frames().read(frame));
    for (const kb::ObjectEntry& entry : entries) {
      const std::string general = name_without_variant(entry, variants);
      objects[general].needs_stubs |= entry.is_listed;
      for (const std::string& name : std::set{entry.name, general}) {
        for (const kb::Signature& each : kernels)
          add_build(each, objects[name].kernels[each.symbol]);
      }
    }
  }
  return objects;
}

// The kernels at one position in an op's rows.
class Position {
 public:
  // An external kernel adds nothing, nor does a unit in which no kernel stands out.
  void add(const bundler::Kernel& kernel, Objects& objects) {
    for (const std::string& object : kernel.unit_objects) objects[object].needs_stubs = true;
    const std::map<std::string, KernelBuilds>& kernels = objects[kernel.object].kernels;
    const bool is_the_only = kernel.symbol.empty() && kernels.size() == 1;
    const auto found = is_the_only ? kernels.begin() : kernels.find(kernel.symbol);
    if (found == kernels.end()) return;
    if (parameters_.is_empty()) {
      for (const auto& [name, value] : kernel.settings) settings_[name] = true;
    }
    std::erase_if(settings_,
                  [&](const auto& each) { return !kernel.settings.contains(each.first); });
    for (auto& [name, is_number] : settings_) {
      is_number &= kb::to_value(kernel.settings.at(name)).text == nullptr;
    }
    parameters_.add(found->second.parameters.list());
  }

  std::optional<Stub> stub() const {
    if (parameters_.is_empty()) return std::nullopt;
    std::vector<NameRequest> requests;
    for (const auto& [name, is_number] : settings_) {
      if (can_be_asked_for(name)) requests.push_back({name, name});
    }
    Stub stub = {.parameters = parameters_.list()};
    for (std::string& identifier : distinct_identifiers(requests, beside_settings)) {
      const std::string& name = requests[stub.settings.size()].text;
      stub.settings.push_back({{name, std::move(identifier)}, settings_.at(name)});
    }
    return stub;
  }

 private:
  CommonParameters parameters_;
  std::map<std::string, bool> settings_;  // whether each is always a number
};

std::vector<Position> read_positions(const bundler::Op& op, Objects& objects) {
  std::vector<Position> positions(1);
  std::set<const bundler::Choice*> seen;
  for (const auto& [target, table] : op.tables) {
    if (table.default_kernel) positions[0].add(*table.default_kernel, objects);
    for (const bundler::Row& row : table.rows) {
      if (!seen.insert(row.choice.get()).second) continue;
      const std::vector<bundler::Kernel>& kernels = row.choice->kernels;
      positions.resize(std::max(positions.size(), kernels.size()));
      for (size_t i = 0; i < kernels.size(); ++i) positions[i].add(kernels[i], objects);
    }
  }
  return positions;
}

OpKey read_key(const std::string& op, const kb::Schema& schema) {
  std::vector<NameRequest> requests;
  requests.reserve(schema.key.size());
  for (const kb::KeyColumn& column : schema.key) requests.push_back({column.name, column.name});
  OpKey key = {op};
  for (std::string& identifier : distinct_identifiers(requests, "")) {
    key.columns.push_back({requests[key.columns.size()].text, std::move(identifier)});
  }
  return key;
}

Interface read_all(const kb::BundleFile& file, kb::Diagnostics& diagnostics) {
  const auto is_usable = [&](const std::string& name) {
    if (can_be_asked_for(name)) return true;
    diagnostics.warning(file.path(), kb::quote(name) + " is not plain UTF-8, so it gets no stub");
    return false;
  };
  Objects objects = read_objects(file);
  Interface all;
  std::vector<NameRequest> requests;
  for (const auto& [name, op] : bundler::read_tables(file).ops) {
    if (!is_usable(name) || !std::ranges::all_of(op.schema.key, is_usable, &kb::KeyColumn::name)) {
      continue;
    }
    const std::vector<Position> positions = read_positions(op, objects);
    for (size_t position = 0; position < positions.size(); ++position) {
      std::optional<Stub> stub = positions[position].stub();
      if (!stub) continue;
      stub->op = all.ops.size();
      stub->position = position;
      all.stubs.push_back(std::move(*stub));
      const std::string text = position == 0 ? name : name + '\0' + std::to_string(position + 1);
      requests.push_back({text, text});
    }
    all.ops.push_back(read_key(name, op.schema));
  }
  for (const auto& [object, builds] : objects) {
    if (!builds.needs_stubs || !is_usable(object)) continue;
    for (const auto& [symbol, kernel] : builds.kernels) {
      if (!is_usable(symbol)) continue;
      all.stubs.push_back(
          {.parameters = kernel.parameters.list(), .object = object, .symbol = symbol});
      requests.push_back({kernel.words, kb::join(std::array{object, symbol}, {"\0\0", 2})});
    }
  }
  std::vector<std::string> identifiers = distinct_identifiers(requests, beside_stubs);
  for (size_t i = 0; i < identifiers.size(); ++i)
    all.stubs[i].identifier = std::move(identifiers[i]);
  return all;
}

// It also drops the ops that are left with no stub.
Interface select(Interface all, const std::vector<std::string>& only) {
  Interface kept;
  std::set<std::string> unmatched(only.begin(), only.end());
  for (Stub& stub : all.stubs) {
    bool is_wanted = only.empty();
    for (const std::string& glob : only) {
      if (!kb::glob_matches(glob, stub.identifier)) continue;
      is_wanted = true;
      unmatched.erase(glob);
    }
    if (!is_wanted) continue;
    if (stub.op) {
      const OpKey& op = all.ops[*stub.op];
      if (kept.ops.empty() || kept.ops.back().name != op.name) kept.ops.push_back(op);
      stub.op = kept.ops.size() - 1;
    }
    kept.stubs.push_back(std::move(stub));
  }
  if (!unmatched.empty()) throw kb::Error("no stub's name fits " + kb::quote(*unmatched.begin()));
  return kept;
}

}  // namespace

std::string Stub::type_name() const { return std::string(type_prefix) + identifier; }

Interface read_interface(const kb::BundleFile& file, const std::vector<std::string>& only,
                         kb::Diagnostics& diagnostics) try {
  Interface interface = select(read_all(file, diagnostics), only);
  if (interface.stubs.empty()) throw kb::Error("the bundle has no kernel that can be launched");
  if (interface.stubs.size() > max_stubs) {
    throw kb::Error("that makes " + kb::counted(interface.stubs.size(), "stub") +
                    ", and the limit is " + kb::show_count(max_stubs) + ": choose with --only");
  }
  return interface;
} catch (const kb::Error& error) {
  throw kb::Error(error.status(), file.path(), std::string(error.cause()));
}

}  // namespace aot::stubs
