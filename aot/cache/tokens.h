// Just enough of a C++ lexer to find directives.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "support/text.h"

namespace aot {

struct Include {
  enum class Kind { angled, quoted, computed };
  Kind kind;
  std::string name;
  bool is_probe = false;  // as with __has_include, the compiler may not list the file
};

constexpr bool is_word_character(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

constexpr bool is_probe(std::string_view token) {
  return token.starts_with("__has_include") || token == "__has_embed";
}

// Cuts text into words, literals and single other characters, and drops comments and spaces.
class Tokens {
 public:
  explicit Tokens(std::string_view text) : rest_(text) {}

  // Empty at the end.
  std::string_view next() {
    skip_blanks();
    if (rest_.empty()) return {};
    if (rest_[0] == '"' || rest_[0] == '\'') return take(literal_size());
    size_t size = 0;
    while (size < rest_.size() && is_word_character(rest_[size])) ++size;
    return take(std::max<size_t>(size, 1));
  }

  // The header name that comes next.
  Include include() {
    skip_blanks();
    const bool angled = rest_.starts_with('<');
    const size_t end = rest_.find_first_of(angled ? ">\n" : "\"\n", 1);
    if ((!angled && !rest_.starts_with('"')) || end == std::string_view::npos) {
      return {Include::Kind::computed, ""};
    }
    return {angled ? Include::Kind::angled : Include::Kind::quoted,
            std::string(take(end + 1).substr(1, end - 1))};
  }

  // What is left of the logical line. It is not taken.
  std::string_view line() const {
    size_t end = 0;
    while (end < rest_.size() && rest_[end] != '\n') {
      const std::string_view ahead = rest_.substr(end);
      if (ahead.starts_with("\\\n") || ahead.starts_with("\\\r\n")) end += ahead.find('\n');
      if (ahead.starts_with("/*")) end += std::min(ahead.find("*/", 2), ahead.size());
      ++end;
    }
    return rest_.substr(0, end);
  }

 private:
  std::string_view take(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void skip_past(std::string_view end) {
    take(rest_.find(end, 2));
    take(end.size());
  }

  // A backslash at its end continues it.
  void skip_line_comment() {
    while (kb::trim(take(rest_.find('\n'))).ends_with('\\')) take(1);
  }

  void skip_blanks() {
    while (!rest_.empty()) {
      if (static_cast<unsigned char>(rest_[0]) <= ' ' || rest_[0] == '\\') {
        take(1);
      } else if (rest_.starts_with("//")) {
        skip_line_comment();
      } else if (rest_.starts_with("/*")) {
        skip_past("*/");
      } else {
        return;
      }
    }
  }

  // A quote that its line does not close, such as a digit separator, stands for itself.
  size_t literal_size() const {
    for (size_t i = 1; i < rest_.size() && rest_[i] != '\n'; i += rest_[i] == '\\' ? 2 : 1) {
      if (rest_[i] == rest_[0]) return i + 1;
    }
    return 1;
  }

  std::string_view rest_;
};

}  // namespace aot
