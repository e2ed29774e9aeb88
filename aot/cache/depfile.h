#pragma once

#include <string>
#include <vector>

namespace aot {

// The prerequisites of the rule that a compiler wrote for make.
std::vector<std::string> parse_depfile(std::string_view text);

}  // namespace aot
