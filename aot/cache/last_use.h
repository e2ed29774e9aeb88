// An entry's mtime is its last use, to the hour: a build that has nothing to do seldom writes.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <ctime>
#include <string>

namespace aot {

constexpr time_t hour = 3600;

// Returns whether it touched the file.
inline bool mark_used(const std::string& path, const struct stat& status) {
  return status.st_mtime + hour < std::time(nullptr) &&
         utimensat(AT_FDCWD, path.c_str(), nullptr, 0) == 0;
}

}  // namespace aot
