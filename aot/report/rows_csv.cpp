#include "aot/report/rows_csv.h"

#include "support/csv_text.h"
#include "support/error.h"
#include "support/text.h"

namespace aot {
namespace {

// Where the decimal mark is a comma, a spreadsheet splits at each semicolon, even in quotes.
std::string inert_cell(const std::string& text, kb::Diagnostics& diagnostics) {
  const std::string cell = kb::join(kb::split(text, ";"), ";", [](std::string_view part) {
    return (kb::starts_formula(part) ? " " : "") + std::string(part);
  });
  if (kb::trim(cell) != kb::trim(text)) {
    diagnostics.warning(
        "", kb::quote(text) +
                " is written with a space after its semicolon, so that no spreadsheet runs it");
  }
  return kb::csv_cell(cell);
}

}  // namespace

std::string rows_as_csv(const kb::Op& op, const kb::Target& target, kb::Diagnostics& diagnostics) {
  const std::vector<kb_row> rows = op.rows();
  const kb::Schema& schema = op.schema();
  std::string csv = "gfx,cu_num";
  const auto add = [&](const std::string& text) { csv += "," + inert_cell(text, diagnostics); };
  for (const kb::KeyColumn& column : schema.key) add(column.name);
  for (const std::string& column : schema.config) add(column);
  for (const kb_row& row : rows) {
    const kb::Table& table = kb::ServedTable::of(row).table();
    csv += "\n" + target.arch + "," + std::to_string(target.cu_count);
    const std::vector<kb::KeyCell> key = table.key(row.private_row);
    for (size_t i = 0; i < key.size(); ++i)
      add(std::holds_alternative<std::monostate>(key[i]) ? ""
                                                         : kb::show_cell(schema.key[i], key[i]));
    for (size_t i = 0; i < schema.config.size(); ++i)
      add(std::string(table.config_cell(row.private_row, i)));
  }
  return csv + "\n";
}

}  // namespace aot
