// The shim sees only a slimmed file's own calls. If another file gets hold of a key and hands it to
// the runtime first, the key's unit has no code yet. So a unit is lazy only if no key of it can
// leave the file before the shim has seen it.
#pragma once

#include <map>
#include <set>

#include "slim/analysis/machine_code.h"

namespace slim {

enum class Escape {
  exported,  // as a dynamic symbol
  in_data,   // as in a table of kernels
  in_code,   // it is stored, returned or passed on, or goes where it cannot be followed
};

// Those of the `keys` that may leave the file, and how.
std::map<uint64_t, Escape> find_escapes(const MachineCode& code, const std::set<uint64_t>& keys);

}  // namespace slim
