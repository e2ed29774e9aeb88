#include "loader/lookup/route.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>

#include "support/error.h"

namespace kb {
namespace {

// The position of the op's table for each CU count. NVIDIA's may differ in their suffix.
std::map<uint32_t, size_t> tables_by_count(const OpEntry& op, const TargetId& device) {
  const std::string arch = best_arch(op.targets(), device);
  const auto score = [&](size_t table) { return suitability({op.targets()[table].arch}, device); };
  std::map<uint32_t, size_t> tables;
  for (size_t table = 0; table < op.targets().size(); ++table) {
    const Target& target = op.targets()[table];
    if (plain_arch(target.arch) != plain_arch(arch) || !score(table)) continue;
    size_t& best = tables.try_emplace(target.cu_count, table).first->second;
    if (score(table) > score(best)) best = table;
  }
  return tables;
}

}  // namespace

const ServedTable& ServedTable::of(const kb_row& row) {
  if (row.private_table == nullptr) throw Error("the row is not from a lookup that found one");
  return *static_cast<const ServedTable*>(row.private_table);
}

const Kernel& ServedTable::handle(uint64_t number) const {
  return kernels_[number].get([&] {
    return std::make_unique<Kernel>(*modules_, table_->kernel(number), table_->target().arch);
  });
}

const Kernel* ServedTable::kernel_of(const kb_row& row, size_t position) const {
  const std::optional<uint64_t> number = row.match != KB_MATCH_DEFAULT
                                             ? table_->kernel_number(row.private_row, position)
                                         : position == 0 ? table_->default_kernel()
                                                         : std::nullopt;
  return number ? &handle(*number) : nullptr;
}

void ServedTable::rule_out_conflicts(const SearchPath& path, const Gpu& gpu) {
  for (uint64_t number = 0; number < table_->kernel_count(); ++number) {
    const KernelRecord record = table_->kernel(number);
    for (const std::string_view object : record.objects()) {
      if (auto conflict = path.feature_conflict(gpu, object))
        conflicts_.emplace(number, std::move(*conflict));
    }
  }
}

const FeatureConflict* ServedTable::conflict_of_row(uint64_t row) const {
  for (size_t position = 0; const auto number = table_->kernel_number(row, position); ++position) {
    if (conflicts_.contains(*number)) return &conflicts_.at(*number);
  }
  return nullptr;
}

const FeatureConflict* ServedTable::conflict_of_default() const {
  const std::optional<uint64_t> number = table_->default_kernel();
  return number && conflicts_.contains(*number) ? &conflicts_.at(*number) : nullptr;
}

Route::Route(const SearchPath& path, Modules& modules, std::string_view op, Gpu gpu, bool borrows)
    : gpu_(std::move(gpu)),
      borrows_(borrows),
      may_have_conflicts_(path.conflicting_target_id(gpu_).has_value()) {
  path.require_support(gpu_);
  for (const auto& file : path.files()) {
    const std::unique_ptr<OpEntry> entry = file->find_op(op);
    if (!entry) continue;
    const std::map<uint32_t, size_t> tables = tables_by_count(*entry, gpu_.id);
    // A target's own table already holds the rows that are for every count.
    const auto own = tables.find(tables.contains(gpu_.cu_count) ? gpu_.cu_count : 0);
    if (own != tables.end()) own_.emplace_back(entry->table(own->second), modules);
    for (const auto& [count, table] : tables) {
      if (count != 0 && count != gpu_.cu_count)
        other_counts_.emplace_back(entry->table(table), modules);
    }
  }

  // Of two that are equally near, the smaller count's choices cannot assume CUs that are not there.
  std::ranges::stable_sort(other_counts_, {}, [&](const ServedTable& served) {
    const int64_t count = served.table().target().cu_count;
    return std::pair(std::abs(count - gpu_.cu_count), count);
  });

  if (!may_have_conflicts_) return;
  for (ServedTable& served : own_) served.rule_out_conflicts(path, gpu_);
  for (ServedTable& served : other_counts_) served.rule_out_conflicts(path, gpu_);
}

kb_row Route::find_runnable(const kb_value* key) const {
  for (const ServedTable& served : own_) {
    const Table::Hit hit = served.table().find(key);
    if (hit && served.serves(hit.row)) return own_row(served, hit);
  }
  return fall_back(key);
}

kb_row Route::fall_back(const kb_value* key) const {
  if (borrows_) {
    for (const ServedTable& served : other_counts_) {
      if (const auto hit = served.table().find(key); hit && served.serves(hit.row)) {
        return {KB_MATCH_BORROWED, served.table().target().cu_count, &served, hit.row};
      }
    }
  }
  for (const ServedTable& served : own_) {
    if (served.table().default_kernel() && served.conflict_of_default() == nullptr)
      return {KB_MATCH_DEFAULT, 0, &served, 0};
  }
  return {KB_MATCH_NONE, 0, nullptr, 0};
}

std::vector<kb_row> Route::rows() const {
  std::vector<kb_row> rows;
  std::set<std::vector<KeyCell>> keys;
  for (const ServedTable& served : own_) {
    const Table& table = served.table();
    std::vector<std::pair<uint64_t, uint64_t>> by_rank;
    for (uint64_t row = 0; row < table.size(); ++row) {
      if (served.serves(row) && (own_.size() == 1 || keys.insert(table.key(row)).second))
        by_rank.emplace_back(table.row(row).rank, row);
    }
    std::ranges::sort(by_rank);
    for (const auto& [rank, row] : by_rank)
      rows.push_back(own_row(served, {row, table.row(row).tuned_cu_count, true, true}));
  }
  return rows;
}

ModuleSet Route::preload() const {
  ModuleSet modules;
  const auto load_all = [&](const ServedTable& served) {
    for (uint64_t number = 0; number < served.table().kernel_count(); ++number) {
      if (!served.conflicts().contains(number)) modules.merge(served.handle(number).preload());
    }
  };
  std::ranges::for_each(own_, load_all);
  if (borrows_) std::ranges::for_each(other_counts_, load_all);
  return modules;
}

}  // namespace kb
