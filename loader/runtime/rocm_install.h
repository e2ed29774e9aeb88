// Where HIP's library is looked for. Nothing here opens one.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "loader/runtime/shared_library.h"

namespace kb {

// That of ROCM_PATH, or else that of ROCM_HOME.
std::optional<NamedLibrary> named_hip_library();

// Those of ROCm's pip packages and of /opt/rocm, and then the bare names. These come last because
// ROCm's folder is often not on the dynamic linker's path, where a distribution's older HIP is.
std::vector<std::string> hip_library_candidates();

}  // namespace kb
