#pragma once

#include <string>

#include "support/descriptor.h"

namespace kb {

// Waits until no other thread or process has the file, which it makes if need be. The kernel lets
// go when the descriptor closes, however its holder ends. It also returns once interrupted(), and
// at once where the file system has no locks.
Descriptor lock_file(const std::string& path);

}  // namespace kb
