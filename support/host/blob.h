#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>

#include "support/mapped_file.h"

namespace kb {

// BLAKE3. Two objects with one digest are the same object.
using Digest = std::array<uint8_t, 32>;
Digest digest_of(Bytes bytes);

// The bytes of one code object. They are fetched each time they are needed, so that inputs far
// larger than memory can be packed.
struct Blob {
  uint64_t size = 0;
  Digest digest{};
  std::function<std::string()> read;  // safe to call from any thread; throws an Error

  static Blob in_memory(std::string bytes);

  // `read` fails if the file no longer holds the bytes that had this size and digest.
  static Blob in_file(std::filesystem::path path, uint64_t offset, uint64_t size,
                      const Digest& digest);
};

}  // namespace kb
