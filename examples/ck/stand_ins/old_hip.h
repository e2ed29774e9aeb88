// CK takes a few type traits from a namespace that Debian 12's HIP does not have yet.
#pragma once

#include <hip/hip_version.h>

#if HIP_VERSION_MAJOR == 5 && HIP_VERSION_MINOR <= 2
#define __hip_internal std
#endif
