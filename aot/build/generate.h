// A library's own script may write its sources or its tables. Such a step runs before planning,
// into a folder of the cache, and runs again only when its command or its inputs change.
#pragma once

#include "aot/build/compile.h"
#include "aot/manifest/project.h"

namespace aot {

// The project, with each {generated.NAME} in its manifest turned into a folder that is up to date.
Project run_generate_steps(Project project, const CompileOptions& options,
                           kb::Diagnostics& diagnostics);

}  // namespace aot
