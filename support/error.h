#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace kb {

// The one exception type of the project. The C API turns it into a status and a message, and the
// command line prints it as "place: error: cause".
class Error : public std::runtime_error {
 public:
  // The statuses that generic code gives. Other code has more.
  enum : int { bad_input = 4, io_failure = 5, no_memory = 8 };

  Error(int status, const std::string& cause) : Error(status, "", cause) {}
  Error(int status, const std::string& place, const std::string& cause);

  // Bad input, with the file (and line) or the variable that it came from.
  explicit Error(const std::string& cause) : Error(bad_input, "", cause) {}
  Error(const std::string& place, const std::string& cause) : Error(bad_input, place, cause) {}

  int status() const { return status_; }
  std::string_view place() const { return {what(), place_size_}; }
  std::string_view cause() const { return what() + (place_size_ == 0 ? 0 : place_size_ + 2); }

 private:
  int status_;
  size_t place_size_;
};

// "path: cannot <action>: <what errno says>"
Error io_error(const std::string& path, std::string_view action);

// Outside text with its control characters escaped, so that it cannot drive a terminal.
std::string printable(std::string_view text);

// Outside text made fit for a message: printable, in quotes, and cut short.
std::string quote(std::string_view text);

}  // namespace kb
