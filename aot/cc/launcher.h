// `aiter-aot cc COMPILER ARG...` has the code, the depfile, the messages and the exit status of
// that command for the requested arches. Whatever is unclear, and whatever fails, is left to the
// command itself.
#pragma once

#include "aot/cc/run/settings.h"
#include "support/host/diagnostics.h"

namespace aot::cc {

// Returns the exit status, unless this process becomes the compiler.
int launch(kb::Arguments command, const Settings& settings, kb::Diagnostics& diagnostics);

}  // namespace aot::cc
