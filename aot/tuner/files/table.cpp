#include "aot/tuner/files/table.h"

#include <map>

#include <fmt/core.h>

#include "aot/tuner/files/folder_lock.h"
#include "support/csv_text.h"
#include "support/host/atomic_file.h"
#include "support/host/text_file.h"
#include "support/text.h"
#include "tuning/csv/cells.h"
#include "tuning/tables/row_target.h"

namespace aot {
namespace {

using Cells = std::span<const std::string_view>;
using Key = std::vector<kb::KeyCell>;
using tuning::Names;

// Readers trim the space, and a spreadsheet then runs nothing.
std::string inert_cell(const std::string& text) {
  return kb::csv_cell((kb::starts_formula(text) ? " " : "") + text);
}

Names columns_of(const OpSpec& op) {
  const tuning::Rules& rules = op.rules;
  Names columns = {rules.gfx_column, rules.cu_num_column};
  for (const Names* names : {&rules.key, &rules.kernel_columns, &op.tune->columns}) {
    columns.insert(columns.end(), names->begin(), names->end());
  }
  columns.push_back(rules.time_column);
  return columns;
}

std::string text_of(const TableFile& table) {
  std::string text;
  if (std::filesystem::exists(table.path)) {
    text = kb::decode_text(tuning::read_table_bytes(table.path), table.path);
  }
  if (kb::trim(text).empty()) text = kb::join(columns_of(table.op), ",", inert_cell);
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

class TableEditor {
 public:
  explicit TableEditor(const TableFile& table) : table_(table) {
    csv_.warn_of_shifted_cells(diagnostics_);
    for (const tuning::Csv::Record& record : csv_.records()) {
      try {
        note_old_row(csv_.cells(record), record.line);
      } catch (const kb::Error& error) {
        diagnostics_.error(csv_.place(record.line), error.what());
      }
    }
    diagnostics_.checkpoint();
  }

  std::string text_with(std::span<const TunedRow> rows) const {
    Names lines;
    for (const std::string_view line : kb::split(text_, "\n")) {
      lines.push_back(std::string(line) + "\n");
    }
    for (const TunedRow& row : rows) {
      const auto [first, end] = old_rows_.equal_range(row.key);
      for (auto old = first; old != end; ++old) {
        for (size_t i = 0; i < old->second.count; ++i) lines.at(old->second.first + i).clear();
      }
      (first != end ? lines[first->second.first] : lines.emplace_back()) = line_of(row);
    }
    return kb::join(lines, "");
  }

 private:
  struct Lines {
    size_t first;
    size_t count;
  };

  std::string_view cell(Cells cells, const std::string& column) const {
    return cells[csv_.find_column(column).value()];
  }

  bool is_for_target(Cells cells) const {
    const std::string_view count = cell(cells, rules_.cu_num_column);
    const kb::Target& target = table_.target;
    return !tuning::is_missing(count) &&
           reader_.key(count, rules_.cu_num_column, kb::ColumnType::integer) ==
               kb::KeyCell(int64_t{target.cu_count}) &&
           tuning::arch_of_row(cell(cells, rules_.gfx_column), target.cu_count, rules_) ==
               target.arch;
  }

  void note_old_row(Cells cells, uint32_t line) {
    if (csv_.delimiter() != ',' && kb::mentions(cell(cells, rules_.time_column), ",")) {
      decimal_mark_ = ',';
    }
    if (!is_for_target(cells)) return;
    Key key;
    for (const kb::KeyColumn& column : table_.schema.key) {
      // The table may have texts in a column where the shapes have only numbers.
      const bool is_guess = column.type == kb::ColumnType::integer &&
                            !tuning::find_by_name(rules_.types, column.name);
      key.push_back(reader_.key(cell(cells, column.name), column.name,
                                is_guess ? std::nullopt : std::optional(column.type)));
    }
    const size_t breaks = std::ranges::count(kb::join(cells, ""), '\n');
    old_rows_.emplace(std::move(key), Lines{line - 1, 1 + breaks});
  }

  // Cells of other columns described the old kernel, so they are left blank.
  std::string line_of(const TunedRow& row) const {
    Names cells(csv_.header().size());
    const auto set = [&](const std::string& column, const std::string& text) {
      if (const auto position = csv_.find_column(column)) cells[*position] = text;
    };
    const kb::Schema& schema = table_.schema;
    set(rules_.gfx_column, table_.target.arch);
    set(rules_.cu_num_column, std::to_string(table_.target.cu_count));
    for (size_t i = 0; i < row.key.size(); ++i) {
      set(schema.key[i].name, inert_cell(kb::show_cell(schema.key[i], row.key[i])));
    }
    for (size_t i = 0; i < row.config.size(); ++i) set(schema.config[i], inert_cell(row.config[i]));
    std::string us = fmt::format("{:.2f}", std::max(row.us, 0.01));
    std::ranges::replace(us, '.', decimal_mark_);
    set(rules_.time_column, us);
    return kb::join(cells, std::string(1, csv_.delimiter())) + "\n";
  }

  const TableFile& table_;
  const tuning::Rules& rules_ = table_.op.rules;
  kb::Diagnostics diagnostics_;
  std::string text_ = text_of(table_);
  tuning::Csv csv_{text_, table_.path, columns_of(table_.op), diagnostics_};
  tuning::CellReader reader_{csv_, {&rules_.time_column, 1}};
  std::multimap<Key, Lines> old_rows_;  // the target's
  char decimal_mark_ = '.';
};

}  // namespace

void TableFile::check() const {
  const TableEditor readable(*this);
  const kb::AtomicFile never_committed(kb::output_target(path));
}

void TableFile::update(std::span<const TunedRow> rows) const {
  const kb::Descriptor lock = lock_folder_of(path);
  kb::write_file(kb::output_target(path), TableEditor(*this).text_with(rows));
}

}  // namespace aot
