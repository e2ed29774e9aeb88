#pragma once

#include <vector>

#include "support/mapped_file.h"

namespace kb {

// The symbols of the device globals that a GPU runtime can find in either vendor's code object.
std::vector<Bytes> read_variables(Bytes image);

}  // namespace kb
