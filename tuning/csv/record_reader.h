// Splits CSV text into records. It counts lines, which we need for messages, for comments and to go
// on after a malformed record.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tuning {

constexpr size_t max_line_bytes = 65536;

// Without spaces at either end, including those that web pages and spreadsheets add.
std::string_view unpadded(std::string_view cell);

class RecordReader {
 public:
  // The cells of a record overwrite its part of `text`, so they live as long as that does.
  RecordReader(std::string& text, std::string name);

  uint32_t line() const { return line_.number; }

  // The next line that is not blank, if there is one.
  std::optional<std::string_view> peek();
  void skip();

  // Takes the record that starts at that line. If it is malformed, that is thrown, and the reader
  // stands after the line at fault.
  const std::vector<std::string_view>& read(char delimiter);

 private:
  struct Line {
    uint32_t number;
    size_t start, end;
  };

  std::string_view line_text() const { return {&text_[line_.start], line_.end - line_.start}; }
  std::optional<std::string_view> take_quoted(std::string_view& rest, char delimiter);
  [[noreturn]] void refuse(const std::string& why);

  std::string& text_;
  std::string name_;
  Line line_;
  std::vector<std::string_view> cells_;
};

}  // namespace tuning
