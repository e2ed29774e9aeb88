// The host's half of a HIP unit. It is compiled around a stand-in for the fat binary, so that it
// need not wait for the device's passes, and is the same for any arches.
#pragma once

#include <string>
#include <vector>

#include "aot/cc/object/object_file.h"

namespace aot::cc {

constexpr kb::Bytes stand_in_fat_binary = "the fat binary goes here";

// Gives the bytes that the compiler would have written around `fat_binary`.
void embed_fat_binary(ObjectFile& host, kb::Bytes fat_binary);

// Clang derives a unit's ID from its path and its whole command line, which would make every pass
// a miss. So all units get one ID, and the symbol that would then clash is made weak.
constexpr const char* shared_unit_id = "-cuid=aiter-aot";
void weaken_unit_id(ObjectFile& host);

// The kernels that another unit may define too, as templates and inline functions are.
std::vector<std::string> shared_kernels_of(ObjectFile& host);

// Whether it tells HIP of a variable, a texture or a surface.
bool registers_variables(ObjectFile& host);

}  // namespace aot::cc
