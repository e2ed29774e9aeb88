// Writing CSV that both a reader of tables and a spreadsheet take as it is meant.
#pragma once

#include <string>
#include <string_view>

namespace kb {

// Whether a spreadsheet would run the cell. A space before it prevents that, and readers trim it.
bool starts_formula(std::string_view text);

// Also quotes what a reader of tables might take for a delimiter, a comment or a conflict marker.
std::string csv_cell(const std::string& cell);

}  // namespace kb
