// What a cell means, however a spreadsheet or a data frame spelt it.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "loader/format/model/schema.h"
#include "tuning/csv/csv.h"

namespace tuning {

// Reads the cells of one file. Each call throws an Error, with no place, that names the column.
class CellReader {
 public:
  // The measurements show whether the file writes 7.5 or 7,5.
  CellReader(const Csv& csv, std::span<const std::string> measurements);

  // Without a `type`, a cell is a number if it looks like one.
  kb::KeyCell key(std::string_view cell, std::string_view column,
                  std::optional<kb::ColumnType> type) const;

  // The one spelling of a value: "2" for 2.0 and +2, "0.5" for 0,50, "1" for TRUE.
  std::string setting(std::string_view cell, std::string_view column,
                      std::optional<kb::ColumnType> type) const;

  // Infinite where nothing was measured.
  double time(std::string_view cell, std::string_view column) const;

  bool has_decimal_commas() const { return decimal_mark_ == ','; }

 private:
  std::optional<std::string> number(std::string_view cell, std::string_view column,
                                    bool may_be_text) const;

  char decimal_mark_ = 0;  // 0 if the file does not show it
};

// Blank, or what a data frame writes for a blank.
bool is_missing(std::string_view cell);

// Whether a cell such as 16,20 is as good a list of two sizes as it is a number. 0,5 and 2,0 are
// not.
bool may_be_list(std::string_view cell);

kb::Error not_of_type(std::string_view cell, std::string_view column, kb::ColumnType type);

}  // namespace tuning
