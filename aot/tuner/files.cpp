#include "aot/tuner/files.h"

#include <fcntl.h>
#include <sys/file.h>

#include <map>
#include <set>

#include <fmt/core.h>

#include "support/descriptor.h"
#include "support/host/atomic_file.h"
#include "support/host/text_file.h"
#include "support/text.h"
#include "tuning/csv/cells.h"
#include "tuning/tables/row_target.h"

namespace aot {
namespace {

namespace fs = std::filesystem;
using Cells = std::span<const std::string_view>;
using tuning::Names;

const Names shape_columns = {"M", "N", "K"};

Names table_columns(const tuning::Rules& rules) {
  return {rules.gfx_column, rules.cu_num_column, "M", "N", "K", rules.kernel_columns.front(),
          rules.time_column};
}

class Sheet {
 public:
  Sheet(std::string_view bytes, const std::string& path, const Names& columns,
        const Names& measurements = {})
      : csv_(bytes, path, columns, diagnostics_), reader_(csv_, measurements) {
    csv_.warn_of_shifted_cells(diagnostics_);
  }

  const tuning::Csv& csv() const { return csv_; }

  std::string_view text(Cells cells, const std::string& column) const {
    return cells[csv_.find_column(column).value()];
  }

  // 0 for a blank.
  int64_t number(Cells cells, const std::string& column) const {
    const std::string_view cell = text(cells, column);
    if (tuning::is_missing(cell)) return 0;
    return std::get<int64_t>(reader_.key(cell, column, kb::ColumnType::integer));
  }

  // Reports each line that `visit` throws on, and then throws.
  template <typename Visit>
  void for_each_row(Visit visit) {
    for (const tuning::Csv::Record& record : csv_.records()) {
      try {
        visit(csv_.cells(record), record.line);
      } catch (const kb::Error& error) {
        diagnostics_.error(csv_.place(record.line), error.what());
      }
    }
    diagnostics_.checkpoint();
  }

 private:
  kb::Diagnostics diagnostics_;
  tuning::Csv csv_;
  tuning::CellReader reader_;
};

// Cells of other columns described the old kernel, so they are left blank.
std::string format_row(const tuning::Csv& csv, const Names& columns, const kb::Target& target,
                       const Tuned& row, char decimal_mark) {
  std::string us = fmt::format("{:.2f}", std::max(row.us, 0.01));
  std::ranges::replace(us, '.', decimal_mark);
  const Names values = {target.arch,
                        std::to_string(target.cu_count),
                        std::to_string(row.shape.m),
                        std::to_string(row.shape.n),
                        std::to_string(row.shape.k),
                        row.kernel,
                        us};
  Names cells(csv.header().size());
  for (size_t i = 0; i < values.size(); ++i) cells[csv.find_column(columns[i]).value()] = values[i];
  return kb::join(cells, std::string(1, csv.delimiter()));
}

std::string updated_text(const std::string& path, const kb::Target& target,
                         const tuning::Rules& rules, std::span<const Tuned> rows) {
  std::string text = fs::exists(path) ? kb::decode_text(tuning::read_table_bytes(path), path) : "";
  const Names columns = table_columns(rules);
  if (kb::trim(text).empty()) text = kb::join(columns, ",");
  if (text.ends_with('\n')) text.pop_back();
  Sheet sheet(text, path, columns, {rules.time_column});

  using Key = std::array<int64_t, 3>;
  std::multimap<Key, std::pair<size_t, size_t>> old_rows;  // the target's: first line, and how many
  char decimal_mark = '.';
  sheet.for_each_row([&](Cells cells, uint32_t line) {
    if (sheet.csv().delimiter() != ',' &&
        sheet.text(cells, rules.time_column).find(',') != std::string_view::npos) {
      decimal_mark = ',';
    }
    if (sheet.number(cells, rules.cu_num_column) != target.cu_count ||
        tuning::arch_of_row(sheet.text(cells, rules.gfx_column), target.cu_count, rules) !=
            target.arch) {
      return;
    }
    const Key key = {sheet.number(cells, "M"), sheet.number(cells, "N"), sheet.number(cells, "K")};
    old_rows.emplace(key, std::pair(line - 1, 1 + std::ranges::count(kb::join(cells, ""), '\n')));
  });

  Names lines;
  for (const std::string_view line : kb::split(text, "\n"))
    lines.push_back(std::string(line) + "\n");
  for (const Tuned& row : rows) {
    const auto [first, end] = old_rows.equal_range({row.shape.m, row.shape.n, row.shape.k});
    for (auto old = first; old != end; ++old) {
      for (size_t i = 0; i < old->second.second; ++i) lines.at(old->second.first + i).clear();
    }
    (first != end ? lines[first->second.first] : lines.emplace_back()) =
        format_row(sheet.csv(), columns, target, row, decimal_mark) + "\n";
  }
  return kb::join(lines, "");
}

}  // namespace

std::vector<Shape> read_shapes(const std::string& path) {
  Sheet sheet(tuning::read_table_bytes(path), path, shape_columns);
  std::vector<Shape> shapes;
  std::set<Shape> seen;
  sheet.for_each_row([&](Cells cells, uint32_t /*line*/) {
    const auto size = [&](const std::string& column, int32_t largest) {
      const int64_t value = sheet.number(cells, column);
      if (value >= 1 && value <= largest) return static_cast<int32_t>(value);
      throw kb::Error(fmt::format("{} is {}, and must be from 1 to {}", column,
                                  kb::quote(sheet.text(cells, column)), largest));
    };
    const Shape shape = {size("M", largest_shape.m), size("N", largest_shape.n),
                         size("K", largest_shape.k)};
    if (seen.insert(shape).second) shapes.push_back(shape);
  });
  if (shapes.empty()) throw kb::Error(path, "there are no shapes here");
  if (shapes.size() > max_shapes) {
    throw kb::Error(path, fmt::format("there are more than {} shapes here", max_shapes));
  }
  return shapes;
}

void check_table(const std::string& path, const kb::Target& target, const tuning::Rules& rules) {
  updated_text(path, target, rules, {});
  const kb::AtomicFile never_committed(path);
}

void update_table(const std::string& path, const kb::Target& target, const tuning::Rules& rules,
                  std::span<const Tuned> rows) {
  // The lock is on the folder, since the file is replaced. Not every file system has locks.
  const fs::path table = fs::weakly_canonical(fs::absolute(path));
  const kb::Descriptor folder(open(table.parent_path().c_str(), O_RDONLY | O_CLOEXEC));
  if (folder) flock(folder.get(), LOCK_EX);
  kb::write_file(table, updated_text(path, target, rules, rows));
}

}  // namespace aot
