// CSV as people save it: any usual delimiter, padding, comments, and a title above the
// header. The header is known by the columns that it must have, which also settles the delimiter.
#pragma once

#include <cstdint>
#include <functional>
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

// Short rows are padded, so that without this limit a small file could fill the memory.
constexpr size_t max_cells(size_t bytes) { return 4 * bytes + (size_t{1} << 20); }

// Such as #REF!, which a spreadsheet writes in place of a value.
bool is_failed_formula(std::string_view cell);

std::string read_table_bytes(const std::string& path);

// An error, or with `keep_going` a strict warning that the `part`, a row or a table, is left out.
void report_unreadable(const kb::Error& error, std::string_view part, bool keep_going,
                       kb::Diagnostics& diagnostics);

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
      kb::Diagnostics& diagnostics, bool keep_going = false);

  // How many of `columns` the line that is most like a header lacks.
  static size_t count_missing(std::string_view bytes, const std::string& name,
                              std::span<const std::string> columns);

  // Of each short row that does not look like the whole ones: strictly, if the row `matters`.
  void warn_of_shifted_cells(kb::Diagnostics& diagnostics,
                             const std::function<bool(const Record&)>& matters = nullptr) const;

  char delimiter() const { return delimiter_; }
  std::string place(uint32_t line) const { return name_ + ":" + std::to_string(line); }

  // A column that has no name is empty here.
  const std::vector<std::string>& header() const { return header_; }
  std::optional<size_t> find_column(std::string_view name) const;  // in any case

  const std::vector<Record>& records() const { return records_; }
  // One for each column of the header, without quotes or padding.
  std::span<const std::string_view> cells(const Record& record) const {
    return std::span(cells_).subspan(record.first_cell, header_.size());
  }

 private:
  bool find_header(RecordReader& reader, std::span<const std::string> required,
                   kb::Diagnostics& diagnostics);
  void name_columns(std::span<const std::string_view> cells, uint32_t line);
  void add_record(std::span<const std::string_view> cells, uint32_t line,
                  std::span<const std::string> required);
  void warn_of_swallowed_rows(const Record& record, kb::Diagnostics& diagnostics) const;
  void warn_of_nameless_cells(kb::Diagnostics& diagnostics) const;

  std::string name_;
  std::unique_ptr<std::string> text_;  // the cells point into it
  char delimiter_ = ',';
  std::vector<std::string> header_;
  std::vector<size_t> unnamed_columns_;
  std::vector<Record> records_;
  std::vector<std::string_view> cells_;
};

}  // namespace tuning
