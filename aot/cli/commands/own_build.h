#pragma once

#include "aot/cli/flags/build_flags.h"

namespace aot {

// `build -- COMMAND`
Exit run_own_build(const BuildFlags& flags, kb::Diagnostics& diagnostics);

}  // namespace aot
