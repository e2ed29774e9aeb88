// Each side is flattened to descriptions by name, so one comparison serves every kind of thing.
#include "bundler/edit/diff.h"

#include <array>

#include <fmt/core.h>
#include <llvm/ADT/StringExtras.h>

#include "bundler/model/precedence.h"
#include "support/text.h"

namespace bundler {
namespace {

using Name = std::array<std::string, 3>;  // owner, target, name
using Descriptions = std::map<Name, std::string>;

std::vector<Change> compare(const char* kind, const Descriptions& before,
                            const Descriptions& after) {
  std::map<Name, std::pair<std::optional<std::string>, std::optional<std::string>>> both;
  for (const auto& [name, text] : before) both[name].first = text;
  for (const auto& [name, text] : after) both[name].second = text;
  std::vector<Change> changes;
  for (const auto& [name, texts] : both) {
    if (texts.first == texts.second) continue;
    changes.push_back({kind, name[1], name[0], name[2], texts.first, texts.second});
  }
  return changes;
}

Descriptions targets_of(const Contents& contents) {
  Descriptions targets;
  for (const kb::Target& target : contents.targets) targets[{"", target.str(), ""}];
  return targets;
}

// Rounding rules are too long to show, so a digest tells them apart.
std::string describe_rules(const std::vector<kb::Step>& steps) {
  if (steps == kb::Schema().steps) return "exact";
  std::string rules;
  for (const kb::Step& step : steps) {
    rules += fmt::format("{};", step.ignored);
    for (const kb::Band& band : step.bands) {
      rules +=
          fmt::format("{} {} {} {} {} {} {},", band.column, band.min, band.max, band.guard_column,
                      band.guard_min, static_cast<int>(band.action), band.operand);
    }
  }
  return "rounded by rules " + llvm::toHex(kb::digest_of(rules), /*LowerCase=*/true).substr(0, 8);
}

Descriptions ops_of(const Contents& contents) {
  const auto describe_column = [](const kb::KeyColumn& column) {
    if (column.type == kb::ColumnType::integer) return column.name;
    return column.name + (column.type == kb::ColumnType::text ? ": text" : ": boolean");
  };
  Descriptions ops;
  for (const auto& [name, op] : contents.ops) {
    ops[{"", "", name}] =
        fmt::format("key ({}), {}", kb::join(op.schema.key, ", ", describe_column),
                    describe_rules(op.schema.steps));
  }
  return ops;
}

Descriptions rows_of(const Contents& contents) {
  Descriptions rows;
  for (const auto& [name, op] : contents.ops) {
    for (const auto& [target, table] : op.tables) {
      for (const Row& row : table.rows) {
        rows[{name, target.str(), describe_key(op.schema, row.key)}] =
            describe_choice(op.schema, target, row);
      }
    }
  }
  return rows;
}

std::vector<Change> changed_winners(const Contents& before, const Contents& after) {
  std::vector<Change> changes;
  for (const auto& [name, op] : before.ops) {
    const auto other = after.ops.find(name);
    if (other == after.ops.end() || other->second.schema.key != op.schema.key) continue;
    for (const auto& [target, table] : op.tables) {
      const auto other_table = other->second.tables.find(target);
      if (other_table == other->second.tables.end()) continue;
      for (const RankConflict& conflict :
           find_rank_conflicts(op.schema, table.rows, other_table->second.rows)) {
        changes.push_back({"winner", target.str(), name, conflict.tried, conflict.first_winner,
                           conflict.second_winner});
      }
    }
  }
  return changes;
}

Descriptions defaults_of(const Contents& contents) {
  Descriptions defaults;
  for (const auto& [name, op] : contents.ops) {
    for (const auto& [target, table] : op.tables) {
      if (!table.default_kernel) continue;
      defaults[{name, target.str(), ""}] = describe_kernel(*table.default_kernel) +
                                           (table.default_is_shared ? " [for any CU count]" : "");
    }
  }
  return defaults;
}

Descriptions variants_of(const Contents& contents) {
  Descriptions variants;
  for (const kb::Variant& variant : contents.variants) {
    variants[{"", kb::Gpu{.id = {variant.arch}, .chip = variant.chip}.str(), ""}] = variant.folder;
  }
  return variants;
}

struct Kernels {
  explicit Kernels(const Object& object) : bytes(object.data.read()) {
    for (KernelInfo& kernel : inspect_code_object(bytes, object.name).kernels)
      by_symbol[kernel.symbol] = kernel;
    instructions = read_functions(bytes, object.name);
  }

  std::optional<KernelInfo> find(const std::string& symbol) const {
    const auto found = by_symbol.find(symbol);
    return found == by_symbol.end() ? std::nullopt : std::optional(found->second);
  }

  std::string bytes;
  std::map<std::string, KernelInfo> by_symbol;
  std::map<std::string_view, kb::Bytes> instructions;
};

std::optional<std::string> describe_resources(const std::optional<KernelInfo>& kernel) {
  if (!kernel) return std::nullopt;
  return kb::join(kernel_resources, " ", [&](const KernelResource& resource) {
    return fmt::format("{}={}", resource.name, (*kernel).*resource.field);
  });
}

std::vector<Change> changed_kernels(const Object& old_object, const Object& new_object) {
  Kernels before(old_object);
  Kernels after(new_object);
  std::set<std::string> symbols;
  for (const Kernels* side : {&before, &after}) {
    for (const auto& [symbol, kernel] : side->by_symbol) symbols.insert(symbol);
  }
  std::vector<Change> changes;
  for (const std::string& symbol : symbols) {
    Change change = {"kernel", new_object.target.str(), new_object.name, symbol};
    change.before = describe_resources(change.kernel_before = before.find(symbol));
    change.after = describe_resources(change.kernel_after = after.find(symbol));
    if (change.before != change.after || before.instructions[symbol] != after.instructions[symbol])
      changes.push_back(std::move(change));
  }
  return changes;
}

struct Objects {
  Objects(const Contents& contents, bool are_members) {
    for (const Object& object : contents.objects) {
      if (object.is_member != are_members) continue;
      const Name name = {"", object.target.str(), object.name};
      by_name[name] = &object;
      descriptions[name] =
          fmt::format("{} bytes, BLAKE3 {}", object.data.size,
                      llvm::toHex(object.data.digest, /*LowerCase=*/true).substr(0, 16));
    }
  }

  std::map<Name, const Object*> by_name;
  Descriptions descriptions;
};

}  // namespace

std::vector<Change> diff(const Contents& before, const Contents& after) {
  std::vector<Change> changes;
  const auto add = [&](const std::vector<Change>& more) {
    changes.insert(changes.end(), more.begin(), more.end());
  };
  add(compare("target", targets_of(before), targets_of(after)));
  add(compare("op", ops_of(before), ops_of(after)));
  add(compare("row", rows_of(before), rows_of(after)));
  add(changed_winners(before, after));
  add(compare("default", defaults_of(before), defaults_of(after)));
  add(compare("variant", variants_of(before), variants_of(after)));

  const Objects old_objects(before, false);
  const Objects new_objects(after, false);
  for (const Change& change :
       compare("object", old_objects.descriptions, new_objects.descriptions)) {
    changes.push_back(change);
    if (!change.before || !change.after) continue;
    const Name name = {"", change.target, change.name};
    add(changed_kernels(*old_objects.by_name.at(name), *new_objects.by_name.at(name)));
  }
  add(compare("member", Objects(before, true).descriptions, Objects(after, true).descriptions));
  return changes;
}

}  // namespace bundler
