// Which row serves each key on one target.
#pragma once

#include <cstdint>
#include <set>
#include <vector>

#include "tuning/tables/tables.h"

namespace tuning {

struct SelectedRow {
  const Row* row;
  uint64_t rank;  // among rows that one try of a lookup cannot tell apart, the lowest wins
};

// One row for each key, in the order of the files. Rows that lose to an equally specific one are
// reported to `diagnostics`, if that is given.
std::vector<SelectedRow> select_rows(const Tables& tables, const Rules& rules,
                                     const kb::Target& target, kb::Diagnostics* diagnostics);

// The targets that rows name, with a count of 0 where a row gives none.
std::set<kb::Target> named_targets(const Tables& tables);

}  // namespace tuning
