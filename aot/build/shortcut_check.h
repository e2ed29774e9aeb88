#pragma once

#include "aot/build/compile.h"

namespace aot {

struct ShortcutCheck {
  size_t checked = 0;
  size_t differing = 0;  // each is reported as an error
};

// Compiles up to `options.checked_jobs` of the jobs again, with no precompiled header and no cache,
// and compares the code. The plain objects take the others' place in the cache.
ShortcutCheck check_shortcuts(std::span<const Job> jobs, std::span<const JobResult> results,
                              CompileOptions options, kb::Diagnostics& diagnostics);

}  // namespace aot
