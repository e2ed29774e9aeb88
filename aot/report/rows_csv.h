// An op's rows as a table that `build` or a library can read again.
#pragma once

#include <string>

#include "loader/lookup/op.h"
#include "support/host/diagnostics.h"

namespace aot {

// The columns are gfx, cu_num, the key and the configuration.
std::string rows_as_csv(const kb::Op& op, const kb::Target& target, kb::Diagnostics& diagnostics);

}  // namespace aot
