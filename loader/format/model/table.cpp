#include "loader/format/model/table.h"

#include "support/error.h"
#include "support/text.h"

namespace kb {

int64_t key_number(const KeyColumn& column, const kb_value& value) {
  if (value.text == nullptr) return value.number;
  if (const auto number = parse_key_number(trim(value.text))) return *number;
  throw Error("the key column " + quote(column.name) + " takes " +
              (column.type == ColumnType::integer ? "an integer" : "true or false") + ", not " +
              quote(value.text));
}

kb_value to_value(std::string_view text) {
  const bool padded = (text.starts_with('0') && text.size() > 1) || text.starts_with("-0");
  if (const auto number = parse_integer<int64_t>(text); number && !padded)
    return {nullptr, *number};
  return {std::to_address(text.begin()), 0};
}

size_t KernelRecord::position_of(std::string_view setting) const {
  const auto is_it = [&](const auto& each) { return each.first == setting; };
  return std::ranges::find_if(settings, is_it) - settings.begin();
}

std::vector<KeyCell> Table::key(uint64_t row) const {
  std::vector<KeyCell> cells(schema_.key.size());
  for (size_t column = 0; column < cells.size(); ++column) {
    const std::optional<kb_value> value = key_cell(row, column);
    if (value) cells[column] = value->text ? KeyCell(value->text) : KeyCell(value->number);
  }
  return cells;
}

}  // namespace kb
