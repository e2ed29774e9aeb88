// The shim, which the program carries inside it.
#pragma once

#include "support/mapped_file.h"

namespace slim {

kb::Bytes shim_file();  // empty in a build for a machine that the shim does not run on

// The oldest glibc that it loads with: 34 for 2.34.
unsigned shim_glibc_minor();

}  // namespace slim
