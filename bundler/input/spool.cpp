#include "bundler/input/spool.h"

#include <fcntl.h>
#include <unistd.h>

#include "support/error.h"
#include "support/text.h"

namespace bundler {

std::pair<OffloadBundle, uint64_t> Spool::read_bundle(kb::Bytes bytes, ExpansionBudget& budget) {
  const std::scoped_lock lock(mutex_);
  const uint64_t start = size_;
  return {read_offload_bundle(bytes, budget, [this](kb::Bytes piece) { append(piece); }), start};
}

std::string Spool::read(uint64_t offset, uint64_t size) {
  std::string bytes(size, '\0');
  const std::scoped_lock lock(mutex_);
  if (fseeko(file_.get(), static_cast<off_t>(offset), SEEK_SET) != 0 ||
      std::fread(bytes.data(), 1, size, file_.get()) != size) {
    throw kb::io_error(folder_, "read a temporary file");
  }
  return bytes;
}

void Spool::create() {
  folder_ = kb::environment("TMPDIR").value_or("/tmp");
  int file = open(folder_.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
  if (file < 0) {  // not every file system has nameless files
    std::string path = folder_ + "/aiter-aot-XXXXXX";
    file = mkostemp(path.data(), O_CLOEXEC);
    if (file >= 0) unlink(path.c_str());
  }
  if (file >= 0) file_.reset(fdopen(file, "w+"));
  if (!file_) throw kb::io_error(folder_, "create a temporary file");
}

void Spool::append(kb::Bytes bytes) {
  if (!file_) create();
  if (fseeko(file_.get(), static_cast<off_t>(size_), SEEK_SET) != 0 ||
      std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size() ||
      std::fflush(file_.get()) != 0) {
    throw kb::io_error(folder_, "write a temporary file");
  }
  size_ += bytes.size();
}

}  // namespace bundler
