#include "support/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/descriptor.h"
#include "support/error.h"

namespace kb {

MappedFile::MappedFile(const std::string& path) {
  // O_NONBLOCK, so that a FIFO is refused below and not waited for.
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0) throw io_error(path, "open");
  if (!S_ISREG(status.st_mode)) throw Error(Error::io_failure, path, "not a regular file");
  if (status.st_size == 0) return;

  const auto size = static_cast<size_t>(status.st_size);
  void* const address = mmap(nullptr, size, PROT_READ, MAP_SHARED, file.get(), 0);
  if (address == MAP_FAILED) throw io_error(path, "map");
  address_ = address;
  size_ = size;
}

void MappedFile::release(Bytes part) const {
  const size_t start = part.data() - bytes().data();
  const size_t past_page = start % getpagesize();
  madvise(static_cast<char*>(address_) + start - past_page, past_page + part.size(), MADV_DONTNEED);
}

MappedFile::~MappedFile() {
  if (address_ != nullptr) munmap(address_, size_);
}

}  // namespace kb
