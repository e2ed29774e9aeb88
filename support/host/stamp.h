// A stamp tells that a file is unchanged without reading it. It covers the inode, the size and the
// ctime, which no program can set back. A folder's stamp says that no entry has come or gone.
#pragma once

#include <sys/stat.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "support/descriptor.h"

namespace kb {

uint64_t stamp_of(const struct stat& status);

// Stamps files that mostly come folder by folder, and walks the way to each folder once.
class Stamper {
 public:
  std::optional<struct stat> status_of(const std::string& path);

  // False if a change after this Stamper was made might leave the stamp as it is: one within the
  // same tick of the clock, or another version of a read-only image, whose times may all be one
  // constant.
  bool is_settled(const std::string& path, const struct stat& status);

  uint64_t settled_stamp(const std::string& path);  // or else zero

 private:
  size_t enter_folder_of(const std::string& path);  // returns where the name starts

  std::chrono::nanoseconds started_ = std::chrono::system_clock::now().time_since_epoch();
  std::optional<std::string> folder_path_;
  Descriptor folder_;
  std::optional<bool> is_image_;
};

}  // namespace kb
