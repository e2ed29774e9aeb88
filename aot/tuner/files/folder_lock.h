#pragma once

#include <fcntl.h>
#include <sys/file.h>

#include <filesystem>

#include "support/descriptor.h"
#include "support/host/output_guard.h"

namespace aot {

// Lets tuners on several GPUs take turns at a file. The lock is on its folder, since the file is
// replaced. Not every file system has locks.
inline kb::Descriptor lock_folder_of(const std::string& path) {
  const auto file = std::filesystem::absolute(kb::output_target(path));
  kb::Descriptor folder(open(file.parent_path().c_str(), O_RDONLY | O_CLOEXEC));
  if (folder) flock(folder.get(), LOCK_EX);
  return folder;
}

}  // namespace aot
