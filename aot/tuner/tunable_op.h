// Which project and op a request means.
#pragma once

#include "aot/tuner/tuner.h"

namespace aot {

struct TunableOp {
  OpenedProject opened;
  OpSpec op;  // it has a `tune`
};

// With no manifest, an op of the built-in project is meant if there is one of that name, and
// otherwise one of aot.toml in the current folder. Throws a UsageError if it cannot be tuned.
TunableOp open_tunable_op(const TuneRequest& request, kb::Diagnostics& diagnostics);

}  // namespace aot
