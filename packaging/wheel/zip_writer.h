#pragma once

#include <sys/stat.h>

#include <exception>
#include <string>

#include "support/host/atomic_file.h"

namespace packaging {

struct ZipOptions {
  unsigned mode = S_IFREG | 0644;
  bool deflate =
      false;  // a bundle is compressed already, and zlib's output varies with its version
};

// Writes a zip whose bytes depend only on what it is given, and not on the time.
class ZipWriter {
 public:
  explicit ZipWriter(kb::AtomicFile& file);
  ZipWriter(const ZipWriter&) = delete;
  ZipWriter& operator=(const ZipWriter&) = delete;
  ~ZipWriter();

  void add(const std::string& name, kb::Bytes contents, const ZipOptions& options = {});
  void finish();

 private:
  void check(bool succeeded) const;

  kb::AtomicFile& file_;
  uint64_t position_ = 0;
  std::exception_ptr failure_;  // it cannot be thrown through minizip, which is C
  void* zip_ = nullptr;
};

}  // namespace packaging
