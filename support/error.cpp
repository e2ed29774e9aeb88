#include "support/error.h"

#include <cerrno>
#include <system_error>

#include "support/text.h"

namespace kb {

Error::Error(int status, const std::string& place, const std::string& cause)
    : std::runtime_error(place.empty() ? cause : place + ": " + cause),
      status_(status),
      place_size_(place.size()) {}

Error io_error(const std::string& path, std::string_view action) {
  const int code = errno;
  return {code == ENOMEM ? Error::no_memory : Error::io_failure, path,
          "cannot " + std::string(action) + ": " + std::generic_category().message(code)};
}

std::string printable(std::string_view text) {
  constexpr std::string_view hex_digits = "0123456789abcdef";
  std::string escaped;
  for (const unsigned char c : text) {
    if (is_control(static_cast<char>(c))) {
      escaped += {'\\', 'x', hex_digits[c >> 4], hex_digits[c & 15]};
    } else {
      escaped += static_cast<char>(c);
    }
  }
  return escaped;
}

std::string quote(std::string_view text) {
  constexpr size_t longest = 200;
  return "'" + printable(text.substr(0, longest)) + (text.size() > longest ? "...'" : "'");
}

}  // namespace kb
