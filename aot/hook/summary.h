#pragma once

#include "aot/hook/hooked_build.h"
#include "aot/hook/named_units.h"

namespace aot {

// Counts the passes into `build`, says what the launchers could not, and writes the trace.
void summarize(const std::vector<cc::Event>& events, Seconds start, const NamedUnits& units,
               const CompileOptions& options, HookedBuild& build, kb::Diagnostics& diagnostics);

}  // namespace aot
