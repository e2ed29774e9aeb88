// What a trial's process is given of the candidate.
#pragma once

#include "aot/tuner/bench/bench.h"

namespace aot {

// A bundle with one row, which serves the trial's shape with `code`. Returns its path.
std::string write_trial_bundle(const BenchSetup& setup, const Trial& trial, const Code& code);

// Writes the candidate's bundle and its bare code object, and gives `bundle`, `object` and
// `symbol`. The last two are empty for an external kernel.
Scope write_trial_files(const BenchSetup& setup, const Trial& trial);

}  // namespace aot
