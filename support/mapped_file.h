#pragma once

#include <string>
#include <string_view>

namespace kb {

// Binary data that somebody else owns. A string_view, because it slices and compares.
using Bytes = std::string_view;

// A whole regular file, mapped read-only. No descriptor stays open, and the mapping keeps the old
// contents if the path is replaced by a rename.
class MappedFile {
 public:
  explicit MappedFile(const std::string& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  Bytes bytes() const { return {static_cast<const char*>(address_), size_}; }

  // Takes a part that has been read out of this process's resident memory. It can be read again.
  void release(Bytes part) const;

 private:
  void* address_ = nullptr;
  size_t size_ = 0;
};

}  // namespace kb
