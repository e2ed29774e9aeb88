#include "loader/lookup/miss_list.h"

#include "support/csv_text.h"
#include "support/error.h"
#include "support/locks.h"
#include "support/text.h"
#include "support/utf8.h"

namespace kb {
namespace {

constexpr size_t max_recorded_misses = 65536;

// Where the decimal mark is a comma, a spreadsheet splits at each semicolon, even in quotes.
bool has_formula(std::string_view text) {
  return std::ranges::any_of(split(text, ";"), starts_formula);
}

bool is_recordable(const KeyColumn& column, const std::string& cell) {
  if (column.type == ColumnType::integer) return true;
  if (column.type != ColumnType::text) return cell == column.show(0) || cell == column.show(1);
  return !cell.empty() && cell.size() <= max_name_size && trim(cell) == cell && is_utf8(cell) &&
         printable(cell) == cell && !has_formula(cell);
}

// A column cannot be left out. A space makes its name text, and readers of tables trim that.
std::string header_cell(const KeyColumn& column) {
  return csv_cell((starts_formula(column.name) ? " " : "") + printable(column.name));
}

}  // namespace

void MissList::add(ShownKey key, const Target& target) {
  if (!std::ranges::equal(schema_.key, key, is_recordable)) return;
  const auto lock = lock_state();
  if (counts_.size() < max_recorded_misses || counts_.contains(key))
    ++counts_[std::move(key)][target];
}

std::string MissList::csv() const {
  std::string csv = join(schema_.key, ",", header_cell) + "\n";
  const auto lock = lock_state();
  for (const auto& [key, counts] : counts_) csv += join(key, ",", csv_cell) + "\n";
  return csv;
}

std::string MissList::csv_with_counts() const {
  std::multimap<uint64_t, std::string, std::greater<>> lines;
  {
    const auto lock = lock_state();
    for (const auto& [key, counts] : counts_) {
      for (const auto& [target, count] : counts) {
        std::string line = csv_cell(target.arch) + "," + std::to_string(target.cu_count) + ",";
        for (const std::string& cell : key) line += csv_cell(cell) + ",";
        lines.emplace(count, std::move(line));
      }
    }
  }
  std::string csv = "gfx,cu_num,";
  bool is_count_taken = false;
  for (const KeyColumn& column : schema_.key) {
    csv += header_cell(column) + ",";
    is_count_taken |= equal_ignoring_case(column.name, "count");
  }
  csv += is_count_taken ? "miss_count\n" : "count\n";
  for (const auto& [count, line] : lines) csv += line + std::to_string(count) + "\n";
  return csv;
}

}  // namespace kb
