// PTX and SPIR-V, which a runtime compiles for a GPU that has no code of its own. Their arches are
// "compute_90" and "amdgcnspirv".
#pragma once

#include "loader/gpu/target.h"

namespace shim {

constexpr std::string_view spirv_arch = "amdgcnspirv";

bool is_portable(const kb::TargetId& code);

// For portable code and machine code alike.
bool can_run(const kb::TargetId& code, const kb::TargetId& gpu);

// Whether slim puts the code in the bundle for `arch`, and so whether the shim looks for it there.
// An empty arch stands for the one bundle of all code.
bool belongs_in_bundle(const kb::TargetId& code, const std::string& arch);

}  // namespace shim
