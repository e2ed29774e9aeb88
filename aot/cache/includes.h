// What can be learnt from C++ text without running the preprocessor. Conditions are not evaluated,
// so each answer holds more than the compiler would see, and never less.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "aot/cache/tokens.h"

namespace aot {

// In order, with the probes. A probe that goes through a macro is `computed`.
std::vector<Include> includes_in(std::string_view source);

// Whether there is assembly with .include or .incbin, whose files no compiler lists.
bool has_assembler_include(std::string_view source);

// Those that a HIP compiler meets before anything else but comments and `#pragma once`.
std::vector<Include> leading_includes(std::string_view source);

// Moves the `names` that `source` uses outside its comments into `used`.
void take_used_names(std::string_view source, std::set<std::string, std::less<>>& names,
                     std::set<std::string>& used);

}  // namespace aot
