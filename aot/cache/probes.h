// Which files a compile only asked about, through macros. What is unclear goes uncached.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "aot/cache/tokens.h"

namespace aot {

// Every probe of one compile's sources, with their macros followed. Nothing if a header's name is
// put together from parts.
std::optional<std::vector<Include>> probes_in(std::span<const std::string> sources);

// The #define lines that a compiler's -D flags stand for.
std::string as_definitions(std::span<const std::string> flags);

}  // namespace aot
