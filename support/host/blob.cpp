#include "support/host/blob.h"

#include <fstream>
#include <memory>

#include <llvm/Support/BLAKE3.h>

#include "support/error.h"

namespace kb {

Digest digest_of(Bytes bytes) {
  llvm::BLAKE3 hasher;
  hasher.update(llvm::StringRef(bytes));
  return hasher.final();
}

Blob Blob::in_memory(std::string bytes) {
  const auto shared = std::make_shared<const std::string>(std::move(bytes));
  return {shared->size(), digest_of(*shared), [shared] { return *shared; }};
}

Blob Blob::in_file(std::filesystem::path path, uint64_t offset, uint64_t size,
                   const Digest& digest) {
  return {size, digest, [path = std::move(path), offset, size, digest] {
            std::ifstream file(path, std::ios::binary);
            if (!file) throw io_error(path, "open");
            std::string bytes(size, '\0');
            file.seekg(static_cast<std::streamoff>(offset));
            file.read(bytes.data(), static_cast<std::streamsize>(size));
            if (!file || digest_of(bytes) != digest) {
              throw Error(Error::io_failure, path, "the file changed while it was being packed");
            }
            return bytes;
          }};
}

}  // namespace kb
