// NVIDIA's code object. The loader and the packer both read it here, since LLVM knows only its
// header.
#pragma once

#include <string>
#include <vector>

#include "loader/gpu/signature.h"
#include "support/mapped_file.h"

namespace kb {

struct Cubin {
  struct Kernel {
    Signature signature;  // a cubin does not say which parameters are pointers
    uint64_t registers = 0;
    uint64_t shared_bytes = 0;
    uint64_t stack_bytes = 0;
  };

  std::string arch;             // "sm_90a"; it may be newer than any that find_arch() knows
  unsigned version = 0;         // of the ELF ABI: 7 or 8
  std::string producer;         // empty before version 8
  std::vector<Kernel> kernels;  // sorted by symbol

  int toolkit_major() const;  // 13 for CUDA 13.0; 0 if the producer is not known
};

// Whether `image` starts as a cubin, sound or not.
bool is_cubin(Bytes image);

// Throws unless `image` is a whole, linked cubin.
Cubin read_cubin(Bytes image);

}  // namespace kb
