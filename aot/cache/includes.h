// What can be learnt from C++ text without running the preprocessor. Conditions are not evaluated,
// so each answer holds more than the compiler would see, and never less.
#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace aot {

struct Include {
  enum class Kind { angled, quoted, computed };
  Kind kind;
  std::string name;
  bool is_probe = false;  // __has_include or __has_embed, which only ask whether the file is there
};

// In order, with the probes. A probe that goes through a macro is `computed`.
std::vector<Include> includes_in(std::string_view source);

// Every probe of one compile's sources, with their macros followed. Nothing if a header's name is
// put together from parts.
std::optional<std::vector<Include>> probes_in(std::span<const std::string> sources);

// The #define lines that a compiler's -D flags stand for.
std::string as_definitions(std::span<const std::string> flags);

// Whether there is assembly with .include or .incbin, whose files no compiler lists.
bool has_assembler_include(std::string_view source);

// Those that a HIP compiler meets before anything else but comments and `#pragma once`.
std::vector<Include> leading_includes(std::string_view source);

// Moves the `names` that `source` uses outside its comments into `used`.
void take_used_names(std::string_view source, std::set<std::string, std::less<>>& names,
                     std::set<std::string>& used);

// The prerequisites of the rule that a compiler wrote for make.
std::vector<std::string> parse_depfile(std::string_view text);

}  // namespace aot
