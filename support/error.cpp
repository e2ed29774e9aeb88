#include "support/error.h"

#include <cerrno>
#include <system_error>

#include "support/text.h"
#include "support/utf8.h"

namespace kb {
namespace {

// A byte that is not UTF-8 stands for itself, since a path may have one.
std::string_view first_character(std::string_view text) {
  return text.substr(0, std::max<size_t>(utf8_size(text), 1));
}

// Terminals also obey U+0080 to U+009F, and some obey those numbers as bare bytes.
bool drives_terminal(std::string_view character) {
  if (character.size() == 2 && character[0] == '\xc2') character.remove_prefix(1);
  const auto code = static_cast<unsigned char>(character[0]);
  return is_control(character[0]) || (code >= 0x80 && code <= 0x9f);
}

}  // namespace

Error::Error(int status, const std::string& place, const std::string& cause)
    : std::runtime_error(place.empty() ? cause : printable(place) + ": " + cause),
      status_(status),
      place_size_(printable(place).size()) {}

Error io_error(const std::string& path, std::string_view action) {
  const int code = errno;
  return {code == ENOMEM ? Error::no_memory : Error::io_failure, path,
          "cannot " + std::string(action) + ": " + std::generic_category().message(code)};
}

std::string printable(std::string_view text) {
  constexpr std::string_view hex_digits = "0123456789abcdef";
  std::string escaped;
  while (!text.empty()) {
    const std::string_view character = first_character(text);
    text.remove_prefix(character.size());
    if (!drives_terminal(character)) {
      escaped += character;
      continue;
    }
    for (const unsigned char c : character) {
      escaped += {'\\', 'x', hex_digits[c >> 4], hex_digits[c & 15]};
    }
  }
  return escaped;
}

std::string quote(std::string_view text) {
  constexpr size_t longest = 200;
  size_t kept = 0;
  while (kept < std::min(text.size(), longest)) {
    kept += first_character(text.substr(kept)).size();
  }
  return "'" + printable(text.substr(0, kept)) + (text.size() > kept ? "...'" : "'");
}

}  // namespace kb
