// What the cells of one file's rows mean under an op's rules.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tuning/csv/cells.h"
#include "tuning/tables/tables.h"

namespace tuning {

// A call throws an Error, with no place, for a cell that it cannot read.
class RowReader {
 public:
  using Cells = std::span<const std::string_view>;

  RowReader(const Csv& csv, const Rules& rules, const Names& config_columns);

  bool is_dropped(Cells cells) const;
  bool has_arch(Cells cells) const;
  kb::Target target(Cells cells);
  double time(Cells cells) const { return reader_.time(time_.in(cells), time_.name); }

  // These two are valid until their next call. Rows with equal spellings make the same choice.
  const std::vector<kb::KeyCell>& key(Cells cells, const std::string& arch);
  const std::string& choice_spelling(Cells cells);

  Choice choice(Cells cells) const;

  // What may have been misread in the row. Each column is spoken of once.
  std::vector<std::string> ambiguities(Cells cells, bool is_new_choice);

 private:
  struct Column {
    std::string name;
    std::optional<size_t> position;  // in this file
    std::string otherwise;
    std::optional<std::map<std::string, std::string>> otherwise_by_arch;
    std::optional<kb::ColumnType> type;
    bool is_kernel = false;
    bool may_be_blank = false;
    bool is_warned_of = false;

    std::string_view in(Cells cells) const { return position ? cells[*position] : otherwise; }
  };

  Column find(const Csv& csv, const std::string& name) const;
  std::string stored(const CellReader& reader, const Column& column, std::string_view cell) const;
  std::string ambiguity(const Column& column, Cells cells) const;

  const Rules& rules_;
  CellReader reader_;
  Column gfx_, cu_num_, time_;
  std::vector<Column> key_, config_, kernels_;
  std::vector<std::pair<Column, Names>> drop_;

  // Kept from row to row, to save allocations.
  std::string last_arch_;
  std::string spelling_;
  std::vector<kb::KeyCell> key_cells_;
};

}  // namespace tuning
