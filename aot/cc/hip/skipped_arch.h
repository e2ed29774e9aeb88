// What stands in a unit for an arch that it is not compiled for.
#pragma once

#include <set>

#include "aot/cc/hip/pipeline.h"
#include "aot/cc/object/object_file.h"
#include "aot/cc/run/workspace.h"

namespace aot::cc {

// A code object with no kernel. With none at all, HIP would fail the unit's whole library.
std::string placeholder_in_place_of(const Pass& pass, const Workspace& workspace);

// The host's object, with a guard that makes a launch on those arches fail, and says why.
std::string with_launch_guard(ObjectFile host, const Pipeline& pipeline,
                              const std::set<std::string>& skipped, const Workspace& workspace);

}  // namespace aot::cc
