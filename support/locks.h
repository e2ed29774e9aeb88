// Two locks for the whole process, so that fork() can
// take both: a child never inherits one that is held by a thread which it does not have.
#pragma once

#include <mutex>

namespace kb {

// Held while a module is loaded or unloaded, since a driver can deadlock when loads overlap.
std::unique_lock<std::mutex> lock_modules();

// Held for short changes to shared maps and lists. It may be taken under lock_modules().
std::unique_lock<std::mutex> lock_state();

}  // namespace kb
