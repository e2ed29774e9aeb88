// CSV as people save it: any usual delimiter, padding, comments, and a title above the
// header. The header is known by the columns that it must have, which also settles the delimiter.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "support/host/diagnostics.h"

namespace tuning {

constexpr size_t max_table_bytes = size_t{1} << 30;
constexpr size_t max_columns = 512;

class RecordReader;

class Csv {
 public:
  struct Record {
    uint32_t line;
    uint32_t size;  // how many cells the line had; fewer than the header's if it is short
    size_t first_cell;
  };

  // Throws if the file cannot be used at all. A line that cannot is reported, and left out.
  Csv(std::string_view bytes, std::string name, std::span<const std::string> required,
      kb::Diagnostics& diagnostics);
  static Csv read(const std::filesystem::path& path, const std::string& name,
                  std::span<const std::string> required, kb::Diagnostics& diagnostics);

  char delimiter() const { return delimiter_; }
  std::string place(uint32_t line) const { return name_ + ":" + std::to_string(line); }

  // A column that has no name is empty here, and holds no data.
  const std::vector<std::string>& header() const { return header_; }
  std::optional<size_t> find_column(std::string_view name) const;  // in any case

  const std::vector<Record>& records() const { return records_; }
  // One for each column of the header, without quotes or padding.
  std::span<const std::string_view> cells(const Record& record) const {
    return std::span(cells_).subspan(record.first_cell, header_.size());
  }

 private:
  bool find_header(RecordReader& reader, std::span<const std::string> required);
  void name_columns(std::span<const std::string_view> cells, uint32_t line);
  void add_record(std::span<const std::string_view> cells, uint32_t line,
                  std::span<const std::string> required);
  void warn_of_shifted_cells(kb::Diagnostics& diagnostics) const;

  std::string name_;
  std::unique_ptr<std::string> text_;  // the cells point into it
  char delimiter_ = ',';
  std::vector<std::string> header_;
  std::vector<size_t> unnamed_columns_;
  std::vector<Record> records_;
  std::vector<std::string_view> cells_;
};

}  // namespace tuning
