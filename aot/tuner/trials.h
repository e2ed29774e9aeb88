// Runs one trial after another, or takes its result from the journal.
#pragma once

#include "aot/tuner/bench/bench.h"
#include "aot/tuner/files/journal.h"

namespace aot {

class Trials {
 public:
  Trials(const BenchSetup& setup, const Journal& journal);

  // A candidate that is far slower than `to_beat` is timed only roughly. A fault of the shape or of
  // the project is thrown.
  TrialResult result_of(const Trial& trial, double to_beat);

  size_t run = 0;
  size_t resumed = 0;

 private:
  TrialResult measure(const Trial& trial, double to_beat);
  TrialResult sample();
  llvm::json::Object describe(const Trial& trial) const;

  const BenchSetup& setup_;
  const Journal& journal_;
  Id method_;  // of all that bears on every trial
  std::unique_ptr<Bench> bench_;
};

}  // namespace aot
