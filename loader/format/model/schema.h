// An op's columns, and the rules that turn the key of a lookup into the keys to try. The rules are
// data, so the loader knows no library's conventions.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "loader/format/model/limits.h"

namespace kb {

// Both kinds of boolean are stored as 0 and 1. One is shown as "true", the other as "True".
enum class ColumnType : uint8_t { integer, text, boolean, capital_boolean };

struct KeyColumn {
  std::string name;
  ColumnType type = ColumnType::integer;

  std::string show(int64_t number) const;
  bool operator==(const KeyColumn&) const = default;
};

// A row's value in a key column. A blank one matches any value.
using KeyCell = std::variant<std::monostate, int64_t, std::string>;

// A key as numbers, for rounding and searching. A reader chooses the number for each text.
using EncodedKey = std::array<int64_t, max_key_columns>;

// Reads "304", "304.0", "+304", and true or false in any case.
std::optional<int64_t> parse_key_number(std::string_view text);

// How one range of one column's values is rounded.
struct Band {
  enum class Action : uint8_t { keep, up_to_multiple, up_to_power_of_two, replace };
  static constexpr int64_t lowest = std::numeric_limits<int64_t>::min();
  static constexpr int64_t highest = std::numeric_limits<int64_t>::max();

  uint32_t column = 0;
  int64_t min = lowest;
  int64_t max = highest;
  uint32_t guard_column = 0;  // the band applies only where this column is at least `guard_min`
  int64_t guard_min = lowest;
  Action action = Action::keep;
  int64_t operand = 0;

  bool operator==(const Band&) const = default;
};

// One try at finding a row. Each column that has bands is rounded by the first that fits it.
struct Step {
  uint32_t ignored = 0;  // a bit for each key column that need not match
  std::vector<Band> bands;

  // Rounds `tried`, which starts as a copy of `given`. False where the step does not apply: no band
  // fits a column, or the result would overflow.
  bool round(const int64_t* given, int64_t* tried) const;
  bool operator==(const Step&) const = default;
};

struct Schema {
  std::vector<KeyColumn> key;
  std::vector<std::string> config;  // the other columns that a row keeps
  std::vector<Step> steps = {Step{}};

  // Of the column with that name in any case, or past the last. Key columns come first.
  size_t position_of(std::string_view column) const;
  bool operator==(const Schema&) const = default;
};

// A key as people write it: one text for each column.
using ShownKey = std::vector<std::string>;

// "M=16 N=512 K=7168"
std::string describe_key(const Schema& schema, const ShownKey& key);
std::string describe_key(const Schema& schema, const std::vector<KeyCell>& key);
std::string show_cell(const KeyColumn& column, const KeyCell& cell);

inline bool Step::round(const int64_t* given, int64_t* tried) const {
  uint32_t banded = 0;
  uint32_t rounded = 0;
  for (const Band& band : bands) {
    const uint32_t bit = 1U << band.column;
    const int64_t value = given[band.column];
    banded |= bit;
    if (value < band.min || value > band.max || (rounded & bit) != 0 ||
        given[band.guard_column] < band.guard_min) {
      continue;
    }
    rounded |= bit;
    int64_t& result = tried[band.column];
    if (band.action == Band::Action::replace) {
      result = band.operand;
    } else if (band.action == Band::Action::up_to_multiple) {
      const bool needs_division = value < 0 || (band.operand & (band.operand - 1)) != 0;
      const int64_t excess = needs_division ? value % band.operand : value & (band.operand - 1);
      if (__builtin_add_overflow(value - excess, excess > 0 ? band.operand : 0, &result)) {
        return false;
      }
    } else if (band.action == Band::Action::up_to_power_of_two) {
      if (value > Band::highest / 2 + 1) return false;
      result = value <= 1 ? 1 : static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(value)));
    }
  }
  return rounded == banded;
}

}  // namespace kb
