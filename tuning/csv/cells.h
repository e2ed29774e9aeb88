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
  CellReader() = default;  // for the cells that a manifest gives
  // The measurements show whether the file writes 7.5 or 7,5.
  CellReader(const Csv& csv, std::span<const std::string> measurements);

  // Without a `type`, a cell is a number if it looks like one.
  kb::KeyCell key(std::string_view cell, std::string_view column,
                  std::optional<kb::ColumnType> type) const;

  // The one spelling of a value: "2" for 2.0 and +2, "0.5" for 0,50 and 5E-01, "1" for TRUE.
  std::string setting(std::string_view cell, std::string_view column,
                      std::optional<kb::ColumnType> type) const;

  // Infinite where nothing was measured.
  double time(std::string_view cell, std::string_view column) const;

  // Why a key cell or setting that was read may not be what was meant; empty if it is plain.
  std::string ambiguity(std::string_view cell, std::string_view column,
                        std::optional<kb::ColumnType> type) const;

 private:
  std::optional<std::string> number(std::string_view cell, std::string_view column,
                                    bool may_be_text) const;

  char likely_mark() const { return decimal_mark_ == 0 && delimiter_ == ',' ? '.' : decimal_mark_; }

  char decimal_mark_ = 0;  // 0 if the file does not show it
  char delimiter_ = ',';
};

// Blank, or what a data frame writes for a blank.
bool is_missing(std::string_view cell);

// Such as 7.168 or 1e-05, however it is read.
bool looks_like_number(std::string_view cell);

// Without the "# retuned" or "// retuned" at its end, if it has one.
std::string_view without_comment(std::string_view cell);

kb::Error not_of_type(std::string_view cell, std::string_view column, kb::ColumnType type);

}  // namespace tuning
