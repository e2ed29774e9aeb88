// A hit for a whole command runs nothing, not even the driver. So its key must have all that could
// make the driver choose other steps.
#pragma once

#include "aot/cache/record.h"
#include "aot/cc/command/invocation.h"

namespace aot::cc {

// NAME=VALUE for each variable that a compiler, or a script in front of it, may read.
Arguments steering_variables(const Invocation& invocation);

Id driver_identity(const Invocation& invocation, const Anchors& anchors, const Store& store);

}  // namespace aot::cc
