// Which GPUs a row is for.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "loader/gpu/target.h"
#include "support/host/diagnostics.h"
#include "tuning/csv/csv.h"
#include "tuning/tables/rules.h"

namespace tuning {

bool names_arch(std::string_view gfx);

// The arch that a row serves, or nothing for all. Throws an Error, with no place, if it cannot
// tell.
std::string arch_of_row(std::string_view gfx, uint32_t cu_count, const Rules& rules);

// In a row's target, an empty arch or a count of 0 stands for any.
bool serves(const kb::Target& row, const kb::Target& gpu, const Rules& rules);

// Read as a setting, a target column under another name would make every row serve every GPU.
void warn_of_other_target_columns(const Csv& csv, const std::string& file, const Rules& rules,
                                  kb::Diagnostics& diagnostics);

}  // namespace tuning
