// How to read an op's tables. A manifest gives all of it, so no library's conventions are here.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "loader/format/model/schema.h"
#include "support/text.h"

namespace tuning {

using Names = std::vector<std::string>;

// Columns are matched in any case, and keep the spelling given here.
struct Rules {
  Names key;
  Names kernel_columns;
  std::string gfx_column;
  std::string cu_num_column;
  std::string time_column;
  Names measurements;  // left out of the bundle, unless they are `mentioned`
  Names ignored_columns;
  Names optional_columns;  // in the key, one that a file lacks matches any value
  Names mentioned;         // other columns that the manifest uses
  Names other_spellings;
  std::map<std::string, kb::ColumnType> types;
  std::map<std::string, std::string> defaults;  // for a file that lacks the column
  std::map<std::string, std::map<std::string, std::string>> defaults_by_arch;  // of key columns
  std::map<std::string, Names> drop;              // rows with such a cell are left out
  Names no_kernel;                                // words in a kernel column that stand for a blank
  std::map<uint32_t, std::string> gfx_of_cu_num;  // for a row with no arch
  std::string default_gfx;                        // for such a row with any other count
  bool inherits_gfx_of_cu_num = false;            // so the manifest may not mean it
  bool allows_no_kernel = false;
  bool blank_matches_any = false;
  bool shares_counts = false;  // a row also serves its arch's other CU counts, after their own rows

  bool is_target_column(std::string_view name) const {
    return kb::equal_ignoring_case(name, gfx_column) ||
           kb::equal_ignoring_case(name, cu_num_column);
  }
};

inline const std::string* find_name(const Names& names, std::string_view name) {
  const auto found = std::ranges::find_if(
      names, [&](const std::string& other) { return kb::equal_ignoring_case(other, name); });
  return found != names.end() ? &*found : nullptr;
}

template <typename Value>
std::optional<Value> find_by_name(const std::map<std::string, Value>& map, std::string_view name) {
  for (const auto& [other, value] : map) {
    if (kb::equal_ignoring_case(other, name)) return value;
  }
  return std::nullopt;
}

}  // namespace tuning
