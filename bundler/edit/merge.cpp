#include "bundler/edit/merge.h"

#include <algorithm>

#include <fmt/core.h>

#include "bundler/model/precedence.h"
#include "support/error.h"
#include "support/host/files.h"

namespace bundler {
namespace {

constexpr size_t most_conflicts_shown = 20;

// The first input to hold each thing, and its version of that thing.
template <typename Key, typename Value>
using FirstSeen = std::map<Key, std::pair<const MergeInput*, const Value*>>;

// A rank only says where a row stood among the others in its build.
bool same_choice(const Row& a, const Row& b) {
  return std::tie(*a.choice, a.tuned_cu_count, a.is_shared) ==
         std::tie(*b.choice, b.tuned_cu_count, b.is_shared);
}

kb::ProjectId whole_projects(const std::set<kb::ProjectId>& parts) {
  kb::ProjectId whole;
  for (kb::ProjectId part : parts) {
    whole.names.insert(part.names.begin(), part.names.end());
    for (part.shard = 1; part.shard <= part.shard_count; ++part.shard) {
      if (!parts.contains(part))
        throw kb::Error(kb::quote(part.label()) + " is not among the bundles");
    }
  }
  return whole;
}

// A target's table holds all that is for every CU count, also what came from an input that was not
// built for that target.
void complete_tables(Op& op) {
  for (auto& [target, table] : op.tables) {
    std::set<std::vector<KeyCell>> keys;
    for (const Row& row : table.rows) keys.insert(row.key);
    for (const auto& [other_target, other] : op.tables) {
      if (other_target.arch != target.arch || other_target == target) continue;
      for (const Row& row : other.rows) {
        if (row.is_shared && keys.insert(row.key).second) table.rows.push_back(row);
      }
      if (table.default_kernel || !other.default_is_shared) continue;
      table.default_kernel = other.default_kernel;
      table.default_is_shared = true;
    }
  }
}

class Merger {
 public:
  void add(const MergeInput& input) {
    input_ = &input;
    const Contents& contents = input.contents;
    projects_.insert(contents.project);
    merged_.compression = std::max(merged_.compression, contents.compression);
    merged_.provenance.insert(contents.provenance.begin(), contents.provenance.end());
    merged_.targets.insert(contents.targets.begin(), contents.targets.end());
    for (const auto& [name, op] : contents.ops) add_op(name, op);
    for (const Object& object : contents.objects) {
      if (object.is_member) jit_entries_.emplace(kb::folder_of(object.name));
    }
    for (const Object& object : contents.objects) add_object(object);
    for (const kb::Variant& variant : contents.variants) add_variant(variant);
  }

  Contents finish() && {
    if (conflict_count_ > most_conflicts_shown) {
      conflicts_ += fmt::format("\n  and {} more", conflict_count_ - most_conflicts_shown);
    }
    if (conflict_count_ != 0) throw kb::Error("the bundles conflict:" + conflicts_);
    for (auto& [name, op] : merged_.ops) complete_tables(op);
    merged_.project = whole_projects(projects_);
    return std::move(merged_);
  }

 private:
  struct Origin {
    const MergeInput* input;
    size_t position;  // among the merged rows or objects
  };

  void conflict(const MergeInput& first, const std::string& what, const std::string& detail = "") {
    if (++conflict_count_ > most_conflicts_shown) return;
    conflicts_ +=
        fmt::format("\n  {} and {} differ in {}{}", first.place, input_->place, kb::printable(what),
                    detail.empty() ? "" : ": " + kb::printable(detail));
  }

  void add_op(const std::string& name, const Op& op) {
    const auto [first, schema] = schemas_.try_emplace(name, input_, &op.schema).first->second;
    if (*schema != op.schema) {
      conflict(*first, "the columns or the rounding of " + kb::quote(name));
      return;
    }
    merged_.ops[name].schema = op.schema;
    for (const auto& [target, table] : op.tables) {
      add_rows(name, target, table.rows);
      if (table.default_kernel) add_default(name, target, table);
    }
  }

  void add_rows(const std::string& op, const kb::Target& target, const std::vector<Row>& rows) {
    const kb::Schema& schema = merged_.ops[op].schema;
    std::vector<Row>& merged = merged_.ops[op].tables[target].rows;
    auto& seen = rows_[{op, target}];
    for (const RankConflict& rival : find_rank_conflicts(schema, merged, rows)) {
      conflict(*seen.at(merged.front().key).input,
               fmt::format("the row that wins {} of {} for {}", rival.tried, kb::quote(op),
                           target.str()),
               rival.first_winner + ", against " + rival.second_winner);
    }
    for (const Row& row : rows) {
      const auto [entry, is_new] = seen.try_emplace(row.key, Origin{input_, merged.size()});
      if (is_new) merged.push_back(row);
      Row& kept = merged[entry->second.position];
      if (!same_choice(kept, row)) {
        conflict(*entry->second.input,
                 fmt::format("the row {} of {} for {}", describe_key(schema, row.key),
                             kb::quote(op), target.str()),
                 describe_choice(schema, target, kept) + ", against " +
                     describe_choice(schema, target, row));
      }
      kept.rank = std::min(kept.rank, row.rank);
    }
  }

  void add_default(const std::string& op, const kb::Target& target, const Table& table) {
    const auto [first, kept] = defaults_.try_emplace({op, target}, input_, &table).first->second;
    if (kept->default_kernel != table.default_kernel) {
      conflict(*first, fmt::format("the default kernel of {} for {}", kb::quote(op), target.str()),
               describe_kernel(*kept->default_kernel) + ", against " +
                   describe_kernel(*table.default_kernel));
    }
    Table& merged = merged_.ops[op].tables[target];
    merged.default_kernel = table.default_kernel;
    merged.default_is_shared |= table.default_is_shared;
  }

  void add_object(const Object& object) {
    const auto [entry, is_new] =
        objects_.try_emplace({object.name, object.target}, Origin{input_, merged_.objects.size()});
    if (is_new) merged_.objects.push_back(object);
    Object& kept = merged_.objects[entry->second.position];
    // A JIT's key names its entry. Two of one key differ only in such things as a source's path.
    if (kept.data.digest != object.data.digest &&
        !jit_entries_.contains(kb::folder_of(object.name))) {
      conflict(*entry->second.input,
               fmt::format("the object {} for {}", kb::quote(object.name), object.target.str()));
    }
    kept.is_listed |= object.is_listed;
  }

  void add_variant(const kb::Variant& variant) {
    const auto [first, kept] =
        variants_.try_emplace({variant.arch, variant.chip}, input_, &variant).first->second;
    if (*kept != variant) {
      conflict(*first,
               "the folder for " + kb::Gpu{.id = {variant.arch}, .chip = variant.chip}.str(),
               kb::quote(kept->folder) + ", against " + kb::quote(variant.folder));
    }
    merged_.variants.insert(variant);
  }

  using TableName = std::pair<std::string, kb::Target>;

  Contents merged_ = {.compression = Compression::fast};
  std::set<kb::ProjectId> projects_;
  const MergeInput* input_ = nullptr;
  FirstSeen<std::string, kb::Schema> schemas_;
  std::map<TableName, std::map<std::vector<KeyCell>, Origin>> rows_;
  FirstSeen<TableName, Table> defaults_;
  std::map<std::pair<std::string, kb::TargetId>, Origin> objects_;
  FirstSeen<std::pair<std::string, uint32_t>, kb::Variant> variants_;
  std::set<std::string, std::less<>> jit_entries_;  // the folders that have members
  size_t conflict_count_ = 0;
  std::string conflicts_;
};

}  // namespace

Contents merge(const std::vector<MergeInput>& inputs) {
  Merger merger;
  for (const MergeInput& input : inputs) merger.add(input);
  return std::move(merger).finish();
}

}  // namespace bundler
