// The library headers that a unit includes before any code of its own: those of C, C++, HIP,
// Python and PyTorch. Only they are precompiled, because clang does not make the same code of every
// header that way (see aot/toolchain/headers.h).
#pragma once

#include <set>
#include <string>
#include <vector>

#include "aot/cache/fields.h"

namespace aot::cc {

struct Opening {
  std::string obstacle;  // why it must not be precompiled; if so, nothing else is set
  std::string text;  // the #include lines, and those macros between them that the headers mention
  std::set<std::string> idle_macros;  // those of the command line that the headers do not mention
  std::string idle_definitions;       // their #define and #undef lines

  std::vector<std::string> files;
  size_t code_size = 0;  // how much of the unit's code it is
  Id id;                 // of all that the preprocessor made of the headers
};

// From what clang wrote with -E -dD -dI, and the code in that. `system_folders` are the driver's
// own.
Opening find_opening(std::string_view preprocessed, std::string_view code,
                     const std::vector<std::string>& search_path,
                     const std::vector<std::string>& system_folders);

// In a precompiled header, clang takes the second such specialization for the first. A single one,
// as rocPRIM has, is safe.
bool specializes_twice_inside_a_class(std::string_view code);

}  // namespace aot::cc
