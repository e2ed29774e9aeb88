#pragma once

#include "slim/analysis/machine_code.h"
#include "slim/library/plan.h"

namespace slim {

// Gives each unit that is not pinned its mode and the reason, sends the kept machine code of those
// that are not pruned to the bundle, and says how the shim gets in, if it does.
void choose_modes(FilePlan& plan, const MachineCode& code, const Request& request,
                  const Surroundings& surroundings);

}  // namespace slim
