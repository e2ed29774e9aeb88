// Feeds libcsv a line at a time. libcsv does not count lines, and we need them for messages, for
// comments and to go on after a malformed record.
#pragma once

#include <csv.h>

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
  RecordReader(const RecordReader&) = delete;
  RecordReader& operator=(const RecordReader&) = delete;
  ~RecordReader() { csv_free(&parser_); }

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
  void split_line(char delimiter);
  void parse_line(char delimiter);
  size_t parse(std::string_view part);
  [[noreturn]] void refuse(const std::string& why);

  std::string& text_;
  std::string name_;
  csv_parser parser_{};
  Line line_;
  char* next_cell_ = nullptr;
  std::vector<std::string_view> cells_;
};

}  // namespace tuning
