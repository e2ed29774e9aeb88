#pragma once

#include <algorithm>
#include <string_view>

namespace kb {

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }

// False for an empty text.
constexpr bool has_only_alphanumerics_and(std::string_view marks, std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [&](char c) {
    return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') ||
           marks.find(c) != std::string_view::npos;
  });
}

constexpr bool is_identifier(std::string_view text) {
  return has_only_alphanumerics_and("_", text) && !is_digit(text.front());
}

}  // namespace kb
