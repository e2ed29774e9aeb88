// What a preprocessor wrote, line by line. It shows what no depfile does: where the source's own
// path or today's date became part of the code.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace aot::cc {

struct Line {
  enum class Kind {
    enters,   // a file starts
    returns,  // and ends
    moves,    // any other line marker
    macro,    // #define or #undef, from -dD
    include,  // from -dI
    code,
  };
  Kind kind;
  std::string_view text;
  bool is_system = false;  // its file is; for `enters` and `returns`, the one that comes next

  std::string file() const;  // of a line marker
};

// Leaves out blank lines, and stops when `take` returns false.
void for_each_line(std::string_view text, const std::function<bool(const Line&)>& take);

constexpr const char* uses_the_date = "it uses __DATE__, __TIME__ or __TIMESTAMP__";

struct Preprocessed {
  explicit Preprocessed(std::string_view text);

  std::string code;                // with no directive but pragmas, and no blank line
  std::vector<std::string> files;  // that were included
  bool asks_for_its_path = false;  // the project's code does, and not through the preprocessor

  // Whether __DATE__, __TIME__ or __TIMESTAMP__ may have been expanded.
  bool is_dated(const std::string& source, const std::vector<std::string>& flags) const;
};

}  // namespace aot::cc
