#include "tuning/csv/csv.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/core.h>
#include <llvm/Support/MemoryBuffer.h>

#include "support/host/text_file.h"
#include "support/text.h"
#include "tuning/csv/record_reader.h"

namespace tuning {
namespace {

using Cells = std::span<const std::string_view>;

constexpr std::string_view delimiters = ",;\t|";
constexpr size_t most_lines_above_header = 100;

// What a spreadsheet writes for a failed formula starts a row, and no comment.
bool is_comment(std::string_view line) {
  if (!line.starts_with('#')) return line.starts_with("//");
  constexpr auto failures = std::to_array<std::string_view>(
      {"#N/A", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"});
  const std::string_view cell = unpadded(line.substr(0, line.find_first_of(delimiters)));
  return std::ranges::none_of(
      failures, [&](std::string_view failure) { return kb::equal_ignoring_case(cell, failure); });
}

bool are_blank(Cells cells) { return std::ranges::all_of(cells, &std::string_view::empty); }

std::vector<std::string> missing_from(Cells cells, std::span<const std::string> required) {
  std::vector<std::string> missing;
  for (const std::string& name : required) {
    const auto is_named = [&](std::string_view cell) {
      return kb::equal_ignoring_case(cell, name);
    };
    if (std::ranges::none_of(cells, is_named)) missing.push_back(name);
  }
  return missing;
}

// A bit for each of blank, integer, other number and text.
unsigned kind_of(std::string_view cell) {
  if (cell.empty()) return 1;
  if (cell.find_first_not_of("0123456789-") == std::string_view::npos) return 2;
  return cell.find_first_not_of("0123456789-.,%") == std::string_view::npos ? 4 : 8;
}

void check_size(size_t size, const std::string& name) {
  if (size > max_table_bytes) {
    throw kb::Error(name, fmt::format("a table may have at most {} bytes", max_table_bytes));
  }
}

}  // namespace

Csv Csv::read(const std::filesystem::path& path, const std::string& name,
              std::span<const std::string> required, kb::Diagnostics& diagnostics) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) throw kb::io_error(path, "open");
  if (!S_ISREG(status.st_mode)) throw kb::Error(kb::Error::io_failure, path, "not a regular file");
  check_size(status.st_size, name);
  // A volatile file is read, not mapped: a tuner that truncates a mapped table would crash us.
  const auto file =
      llvm::MemoryBuffer::getFile(path.native(), /*IsText=*/false,
                                  /*RequiresNullTerminator=*/true, /*IsVolatile=*/true);
  if (!file)
    throw kb::Error(kb::Error::io_failure, path, "cannot read: " + file.getError().message());
  return {(*file)->getBuffer(), name, required, diagnostics};
}

Csv::Csv(std::string_view bytes, std::string name, std::span<const std::string> required,
         kb::Diagnostics& diagnostics)
    : name_(std::move(name)) {
  check_size(bytes.size(), name_);
  text_ = std::make_unique<std::string>(kb::decode_text(bytes, name_));
  RecordReader reader(*text_, name_);
  if (!find_header(reader, required)) {
    diagnostics.warning(name_, "the file is empty");
    return;
  }
  cells_.reserve(text_->size() / 8);
  while (const auto text = reader.peek()) {
    const uint32_t line = reader.line();
    if (is_comment(*text)) {
      reader.skip();
      continue;
    }
    try {
      add_record(reader.read(delimiter_), line, required);
    } catch (const kb::Error& error) {
      diagnostics.report(kb::Severity::error, error);
    }
  }
  warn_of_shifted_cells(diagnostics);
}

std::optional<size_t> Csv::find_column(std::string_view name) const {
  const auto found = std::ranges::find_if(
      header_, [&](const std::string& column) { return kb::equal_ignoring_case(column, name); });
  return found != header_.end() ? std::optional<size_t>(found - header_.begin()) : std::nullopt;
}

bool Csv::find_header(RecordReader& reader, std::span<const std::string> required) {
  struct Guess {
    uint32_t line;
    char delimiter;
    std::vector<std::string> cells, missing;
  };
  const auto guess_at = [&](std::string_view line, char delimiter) {
    std::string copy(line);
    std::vector<std::string_view> cells;
    try {
      cells = RecordReader(copy, name_).read(delimiter);
    } catch (const kb::Error&) {
      cells.clear();  // a title need not be well formed
    }
    return Guess{
        reader.line(), delimiter, {cells.begin(), cells.end()}, missing_from(cells, required)};
  };

  std::vector<Guess> above;
  for (size_t tried = 0; tried < most_lines_above_header && reader.peek(); reader.skip()) {
    if (is_comment(*reader.peek())) continue;
    ++tried;
    for (const char delimiter : delimiters) {
      const Guess guess = guess_at(*reader.peek(), delimiter);
      above.push_back(guess);
      if (!guess.missing.empty() || guess.cells.empty()) continue;
      for (const Guess& other : above) {
        // A sorted file has its header among the rows, and those above it are no title.
        if (other.line != guess.line && other.delimiter == delimiter && guess.cells.size() > 1 &&
            other.cells.size() == guess.cells.size() &&
            std::ranges::any_of(other.cells, [](const auto& cell) { return kind_of(cell) == 2; }) &&
            std::ranges::count(other.cells, "") * 2 < std::ssize(other.cells)) {
          throw kb::Error(place(other.line),
                          fmt::format("this row is above the header, on line {}", guess.line));
        }
      }
      delimiter_ = delimiter;
      name_columns(reader.read(delimiter), guess.line);
      return true;
    }
  }
  if (above.empty()) return false;
  const Guess& best = *std::ranges::min_element(above, {}, [](const Guess& guess) {
    return std::pair(guess.missing.size(), -std::ssize(guess.cells));
  });
  throw kb::Error(place(best.line), fmt::format("the header has no column {}; it has {}",
                                                kb::join(best.missing, ", ", kb::quote),
                                                kb::quote(kb::join(best.cells, ", "))));
}

void Csv::name_columns(Cells cells, uint32_t line) {
  while (!cells.empty() && cells.back().empty()) cells = cells.first(cells.size() - 1);
  if (cells.size() > max_columns) {
    throw kb::Error(place(line), fmt::format("a table may have at most {} columns", max_columns));
  }
  for (const std::string_view cell : cells) {
    if (!cell.empty() && find_column(cell)) {
      throw kb::Error(place(line), "the header has two columns named " + kb::quote(cell));
    }
    if (std::ranges::any_of(cell, kb::is_control)) {
      throw kb::Error(place(line), kb::quote(cell) + " cannot name a column");
    }
    // pandas writes its row numbers under no name, and names them so if it reads them back.
    const bool is_row_number = cell.starts_with("Unnamed: ") || (cell.empty() && header_.empty());
    if (cell.empty() && !is_row_number) unnamed_columns_.push_back(header_.size());
    header_.emplace_back(is_row_number ? "" : cell);
  }
}

void Csv::add_record(Cells cells, uint32_t line, std::span<const std::string> required) {
  // A spreadsheet quotes a comment that holds a delimiter, and pads it with empty cells.
  if ((cells[0].empty() || is_comment(cells[0])) && are_blank(cells.subspan(1))) return;
  const size_t size = std::min(cells.size(), header_.size());
  if (!are_blank(cells.subspan(size))) {
    throw kb::Error(
        place(line),
        fmt::format("the row has {} cells, and the header has {}{}", cells.size(), header_.size(),
                    delimiter_ == ',' ? "; quote a cell that holds a comma" : ""));
  }
  const auto names_a_key = [&](std::string_view cell) {
    return kb::equal_ignoring_case(cell, required.front());
  };
  if (!required.empty() && std::ranges::any_of(cells, names_a_key) &&
      missing_from(cells, required).empty()) {
    // Tables that were joined with `cat` repeat their header.
    if (std::ranges::equal(cells.first(size), header_, kb::equal_ignoring_case)) return;
    throw kb::Error(place(line), "a second header, with other columns: make two files of this one");
  }
  for (const size_t column : unnamed_columns_) {
    if (column >= size || cells[column].empty()) continue;
    throw kb::Error(place(line), fmt::format("column {} has no name, but holds {}", column + 1,
                                             kb::quote(cells[column])));
  }
  records_.push_back({line, static_cast<uint32_t>(size), cells_.size()});
  cells_.insert(cells_.end(), cells.begin(), cells.begin() + static_cast<ptrdiff_t>(size));
  cells_.resize(cells_.size() + header_.size() - size);
}

// A short row is taken at its word only if, with blanks at its end, it looks like the whole ones.
void Csv::warn_of_shifted_cells(kb::Diagnostics& diagnostics) const {
  const auto is_whole = [&](const Record& record) { return record.size == header_.size(); };
  if (std::ranges::all_of(records_, is_whole)) return;
  std::vector<unsigned> usual_kinds(header_.size());
  for (const Record& record : records_) {
    for (size_t column = 0; is_whole(record) && column < header_.size(); ++column) {
      usual_kinds[column] |= kind_of(cells(record)[column]);
    }
  }
  for (const Record& record : records_) {
    for (size_t column = 0; !is_whole(record) && column < header_.size(); ++column) {
      const std::string_view cell = cells(record)[column];
      if ((kind_of(cell) & usual_kinds[column]) != 0) continue;
      const std::string sign = usual_kinds[column] == 0
                                   ? ""
                                   : fmt::format(": {} reads {}", header_[column], kb::quote(cell));
      diagnostics.warning(place(record.line),
                          fmt::format("the row has {} of {} cells, so some may have shifted{}",
                                      record.size, header_.size(), sign));
      break;
    }
  }
}

}  // namespace tuning
