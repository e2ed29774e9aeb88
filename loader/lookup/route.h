#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <kbundle/kbundle.h>

#include "loader/format/model/table.h"
#include "loader/lookup/kernel.h"
#include "loader/lookup/search_path.h"
#include "support/lazy.h"

namespace kb {

// A table, with a handle for each of its kernels that has been asked for.
class ServedTable {
 public:
  ServedTable(std::unique_ptr<const Table> table, Modules& modules)
      : table_(std::move(table)), modules_(&modules), kernels_(table_->kernel_count()) {}

  static const ServedTable& of(const kb_row& row);

  const Table& table() const { return *table_; }
  const Kernel& handle(uint64_t number) const;
  const Kernel* kernel_of(const kb_row& row, size_t position) const;  // null past the last

  // Takes the kernels that the GPU cannot run out of service, and with them their rows.
  void rule_out_conflicts(const SearchPath& path, const Gpu& gpu);
  const std::map<uint64_t, FeatureConflict>& conflicts() const { return conflicts_; }  // by kernel
  const FeatureConflict* conflict_of_row(uint64_t row) const;                          // or null
  const FeatureConflict* conflict_of_default() const;                                  // or null
  bool serves(uint64_t row) const { return conflicts_.empty() || conflict_of_row(row) == nullptr; }

 private:
  std::unique_ptr<const Table> table_;
  Modules* modules_;
  std::vector<Lazy<Kernel>> kernels_;
  std::map<uint64_t, FeatureConflict> conflicts_;
};

// The tables that serve one op on one kind of GPU, in the order in which they are tried.
class Route {
 public:
  // Throws KB_UNSUPPORTED_DEVICE if the bundle has nothing for the GPU's arch.
  Route(const SearchPath& path, Modules& modules, std::string_view op, Gpu gpu, bool borrows);

  const Gpu& gpu() const { return gpu_; }
  const std::vector<ServedTable>& own_tables() const { return own_; }
  const std::vector<ServedTable>& other_counts() const { return other_counts_; }

  // Takes no lock and allocates nothing. `key` has one value for each key column.
  kb_row find(const kb_value* key) const {
    // Apart, because asking about each hit made every lookup a tenth slower.
    if (may_have_conflicts_) [[unlikely]]
      return find_runnable(key);
    for (const ServedTable& served : own_) {
      if (const Table::Hit hit = served.table().find(key)) return own_row(served, hit);
    }
    return fall_back(key);
  }

  // The GPU's own rows, each key once. Where several fit one lookup, the winner comes first.
  std::vector<kb_row> rows() const;

  // Loads on the active device every kernel that find() can lead to, and gives their modules.
  ModuleSet preload() const;

 private:
  kb_row own_row(const ServedTable& served, Table::Hit hit) const {
    const bool is_own = hit.tuned_cu_count == 0 || hit.tuned_cu_count == gpu_.cu_count;
    const kb_match match = hit.exact && is_own ? KB_MATCH_EXACT : KB_MATCH_ROUNDED;
    return {match, hit.tuned_cu_count, &served, hit.row};
  }
  kb_row find_runnable(const kb_value* key) const;
  kb_row fall_back(const kb_value* key) const;

  Gpu gpu_;
  bool borrows_;
  bool may_have_conflicts_;
  std::vector<ServedTable> own_;           // at most one from each file
  std::vector<ServedTable> other_counts_;  // of the same arch, the nearest first
};

}  // namespace kb
