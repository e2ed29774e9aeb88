#include "aot/stubs/identifiers.h"

#include <map>
#include <set>

#include <fmt/core.h>

#include "support/checksum.h"
#include "support/error.h"
#include "support/host/identifier.h"
#include "support/text.h"

namespace aot::stubs {
namespace {

constexpr size_t max_length = 100;

constexpr std::string_view reserved_words =
    // C++
    "alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t "
    "char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr "
    "constinit continue decltype default delete do double dynamic_cast else enum explicit export "
    "extern false float for friend goto if inline int long mutable namespace new noexcept not "
    "not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires "
    "return short signed sizeof static static_assert static_cast struct switch template this "
    "thread_local throw true try typedef typeid typename typeof union unsigned using virtual void "
    "volatile wchar_t while xor xor_eq "
    // Macros that nearly every program has
    "BUFSIZ EOF NULL alloca assert errno linux offsetof stderr stdin stdout unix "
    // Python
    "False None True as assert async await def del elif except finally from global import in is "
    "lambda nonlocal pass raise with yield "
    // What the generated code relies on
    "Kernels int64_t kbundle object property self std str uint32_t";

bool is_among(std::string_view words, const std::string& word) {
  return kb::mentions(fmt::format(" {} ", words), fmt::format(" {} ", word));
}

std::string with_hash(std::string_view identifier, std::string_view identity) {
  if (identifier.ends_with('_')) identifier.remove_suffix(1);
  return fmt::format("{}_{:08x}", identifier, kb::checksum(identity) >> 32);
}

}  // namespace

std::string to_identifier(std::string_view text, std::string_view taken) {
  std::string name;
  for (size_t i = 0; i < text.size() && name.size() < max_length; ++i) {
    if (kb::has_only_alphanumerics_and("", text.substr(i, 1))) {
      name += text[i];
    } else if (!name.empty() && name.back() != '_') {
      name += '_';
    }
  }
  if (name.ends_with('_')) name.pop_back();
  if (name.empty() || kb::is_digit(name.front()) || name.starts_with(type_prefix)) {
    name.insert(0, "k");
  }
  return is_among(reserved_words, name) || is_among(taken, name) ? name + "_" : name;
}

std::vector<std::string> distinct_identifiers(const std::vector<NameRequest>& requests,
                                              std::string_view taken) {
  std::vector<std::string> names;
  std::map<std::string, size_t> uses;
  names.reserve(requests.size());
  for (const NameRequest& request : requests) {
    ++uses[names.emplace_back(to_identifier(request.text, taken))];
  }
  std::set<std::string> given;
  for (size_t i = 0; i < names.size(); ++i) {
    if (uses[names[i]] > 1 && names[i] != requests[i].identity) {
      names[i] = with_hash(names[i], requests[i].identity);
    }
    if (!given.insert(names[i]).second) {
      throw kb::Error("two of its names would both be " + kb::quote(names[i]) + " in code");
    }
  }
  return names;
}

std::string to_literal(std::string_view text) {
  std::string literal = "\"";
  for (const char& c : text) {
    const bool is_plain = kb::has_only_alphanumerics_and("_./@=,+- ", {&c, 1});
    literal +=
        is_plain ? std::string(1, c) : fmt::format("\\{:03o}", static_cast<unsigned char>(c));
  }
  return literal + '"';
}

}  // namespace aot::stubs
