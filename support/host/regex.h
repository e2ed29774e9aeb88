#pragma once

#include <string_view>

#include <re2/re2.h>

namespace kb {

// Debian 13's RE2 takes Abseil's own string_view, to which the standard one does not convert.
inline re2::StringPiece piece(std::string_view text) { return {text.data(), text.size()}; }

}  // namespace kb
