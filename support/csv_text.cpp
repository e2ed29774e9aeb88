#include "support/csv_text.h"

#include "support/text.h"

namespace kb {

bool starts_formula(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \""), text.size()));
  if (text.starts_with('=') || text.starts_with('@')) return true;
  const bool is_signed = text.starts_with('-') || text.starts_with('+');
  return is_signed && text.find_first_not_of("0123456789.", 1) != std::string_view::npos;
}

std::string csv_cell(const std::string& cell) {
  if (cell.find_first_of(",\";#<>|\t\r\n") == std::string::npos) return cell;
  return '"' + join(split(cell, "\""), "\"\"") + '"';
}

}  // namespace kb
