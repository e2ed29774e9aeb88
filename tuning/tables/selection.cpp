#include "tuning/tables/selection.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

#include <fmt/core.h>

#include "tuning/tables/row_target.h"

namespace tuning {
namespace {

enum Fit : unsigned { exact_target, same_arch, any_target, fits };

// The lower, the stronger a row's claim on the target. Nothing if it does not serve it.
std::optional<unsigned> precedence(const Tables& tables, const Rules& rules, const Row& row,
                                   const kb::Target& target) {
  if (!serves(row.target, target, rules)) return std::nullopt;
  const unsigned top_layer = tables.files.back().layer;
  const unsigned layers_above = top_layer - tables.files[row.file].layer;
  const unsigned base = layers_above * Fit::fits;
  if (row.target.arch.empty()) return base + Fit::any_target;
  if (row.target.cu_count == 0) return base + Fit::same_arch;
  if (row.target.cu_count == target.cu_count) return base + Fit::exact_target;
  // Another count's row is a last resort, after the rows that fit in every layer.
  return (top_layer + 1) * Fit::fits + layers_above;
}

// Each row's place among equals. Where blank cells let rows overlap, it goes by time. Otherwise a
// row that has the whole key comes before one whose file lacks a column, and then the earlier.
std::vector<uint64_t> positions(const Tables& tables, const Rules& rules) {
  std::vector<uint64_t> order(tables.rows.size());
  std::iota(order.begin(), order.end(), 0);
  if (rules.blank_matches_any) {
    std::ranges::stable_sort(order, {}, [&](uint64_t row) { return tables.rows[row].time; });
  } else if (tables.lacks_key_columns) {
    std::ranges::stable_sort(order, {}, [&](uint64_t row) {
      return std::ranges::count(tables.keys[tables.rows[row].key], kb::KeyCell());
    });
  }
  std::vector<uint64_t> position(order.size());
  for (uint64_t i = 0; i < order.size(); ++i) position[order[i]] = i;
  return position;
}

void report_duplicate(const Tables& tables, const Rules& rules, const Row& loser, const Row& winner,
                      kb::Diagnostics& diagnostics) {
  const auto time = [&](const Row& row) {
    return std::isinf(row.time) ? "unmeasured" : fmt::format("{}={}", rules.time_column, row.time);
  };
  diagnostics.strict_warning(
      tables.place(loser),
      fmt::format("duplicate row for {} on {}: {} ({}) wins over this one ({})",
                  kb::describe_key(tables.schema, tables.keys[loser.key]),
                  loser.target.arch.empty() ? "every target" : loser.target.str(),
                  tables.place(winner), time(winner), time(loser)));
}

}  // namespace

std::vector<SelectedRow> select_rows(const Tables& tables, const Rules& rules,
                                     const kb::Target& target, kb::Diagnostics* diagnostics) {
  struct Claim {
    const Row* row = nullptr;
    unsigned precedence = 0;
  };
  std::vector<Claim> claims;
  std::vector<Claim> best(tables.keys.size());
  for (const Row& row : tables.rows) {
    const std::optional<unsigned> level = precedence(tables, rules, row, target);
    if (!level) continue;
    claims.push_back({&row, *level});
    Claim& held = best[row.key];
    if (!held.row || std::pair(*level, row.time) < std::pair(held.precedence, held.row->time)) {
      held = claims.back();
    }
  }

  // Ranks cost room in the bundle, so they stay 0 where a try can find only one row.
  const bool needs_ranks = rules.blank_matches_any || tables.lacks_key_columns ||
                           std::ranges::any_of(tables.schema.steps, &kb::Step::ignored);
  const auto position = needs_ranks ? positions(tables, rules) : std::vector<uint64_t>();
  std::vector<SelectedRow> selected;
  for (const auto& [row, level] : claims) {
    const Claim& winner = best[row->key];
    if (row == winner.row) {
      const size_t number = row - tables.rows.data();
      selected.push_back({row, needs_ranks ? level * position.size() + position[number] : 0});
    } else if (diagnostics && level == winner.precedence && row->target == winner.row->target) {
      report_duplicate(tables, rules, *row, *winner.row, *diagnostics);
    }
  }
  return selected;
}

std::set<kb::Target> named_targets(const Tables& tables) {
  std::set<kb::Target> targets;
  const kb::Target* last = nullptr;
  for (const Row& row : tables.rows) {
    if (!row.target.arch.empty() && (!last || *last != row.target)) targets.insert(row.target);
    last = &row.target;
  }
  return targets;
}

}  // namespace tuning
