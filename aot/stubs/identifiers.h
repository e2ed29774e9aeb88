// Turns a bundle's names, which may be any text, into identifiers and literals for both C++ and
// Python.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace aot::stubs {

// No identifier that is made here starts with this, or with an underscore.
constexpr std::string_view type_prefix = "Kernel_";

// `taken` has more words to avoid than the languages' own, with a space between them.
std::string to_identifier(std::string_view text, std::string_view taken = "");

struct NameRequest {
  std::string text;
  std::string identity;  // it differs from every other's; the same as `text` where that is so
};

// One identifier for each. Where several would get the same, one whose identity is spelt just so
// keeps it, and the others get a hash of theirs. So a name never passes from one to another.
std::vector<std::string> distinct_identifiers(const std::vector<NameRequest>& requests,
                                              std::string_view taken);

// A string literal of either language, in which all but the plainest bytes are octal escapes.
std::string to_literal(std::string_view text);

}  // namespace aot::stubs
