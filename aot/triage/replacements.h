// A kernel is loaded from the first bundle that has it, whichever bundle the row came from. So an
// overlay that is meant to add a few rows can change the code of many others.
#pragma once

#include <string>
#include <vector>

#include "loader/lookup/search_path.h"

namespace aot {

// The file whose code the GPU would load for the kernel. Null if there is none.
const kb::BundleFile* holder_of(const kb::SearchPath& path, const kb::Gpu& gpu,
                                std::string_view object, std::string_view symbol);

struct Replacement {
  std::string overlay;
  std::string base;
  std::string op;
  kb::Target target;
  std::string kernel;
  uint64_t rows = 0;  // of the base, that no earlier bundle has a row for
  bool is_default = false;

  std::string str() const;
};

// The kernels that a bundle's rows use, and of which an earlier bundle has other code.
std::vector<Replacement> find_replacements(const kb::SearchPath& path);

}  // namespace aot
