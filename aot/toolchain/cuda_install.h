// What steers an nvcc, besides its command line.
#pragma once

#include <string>

#include "aot/cache/store.h"
#include "support/host/process.h"

namespace aot {

struct CudaInstall {
  explicit CudaInstall(std::string program);

  std::string nvcc;  // as it is to be run
  std::string home;  // the toolkit's root

  static kb::Arguments hidden_flags();  // those that variables add
  kb::Arguments search_path() const;    // after the folders that flags name

  // Changes with the bytes of its tools and of the host's compiler, and with those variables.
  Id identity(const Store& store) const;
};

}  // namespace aot
