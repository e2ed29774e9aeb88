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

void MissList::add(ShownKey key) {
  if (!std::ranges::equal(schema_.key, key, is_recordable)) return;
  const auto lock = lock_state();
  if (keys_.size() < max_recorded_misses) keys_.insert(std::move(key));
}

std::string MissList::csv() const {
  std::string csv = join(schema_.key, ",", header_cell) + "\n";
  const auto lock = lock_state();
  for (const ShownKey& key : keys_) csv += join(key, ",", csv_cell) + "\n";
  return csv;
}

}  // namespace kb
