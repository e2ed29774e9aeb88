#include "tuning/csv/csv.h"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/core.h>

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
  return !is_failed_formula(unpadded(line.substr(0, line.find_first_of(delimiters))));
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

enum Kind : unsigned { blank = 1, integer = 2, other_number = 4, text = 8 };

Kind kind_of(std::string_view cell) {
  if (cell.empty()) return blank;
  if (cell.find_first_not_of("0123456789-") == std::string_view::npos) return integer;
  return cell.find_first_not_of("0123456789-.,%") == std::string_view::npos ? other_number : text;
}

bool is_number(std::string_view cell) {
  return kind_of(cell) != text && cell.find_first_of("0123456789") != std::string_view::npos;
}

// One line, split at one delimiter, as the header that it may be.
struct Guess {
  uint32_t line;
  char delimiter;
  std::vector<std::string> cells, missing;

  bool is_header() const { return missing.empty() && !cells.empty(); }
};

// If there is a header, it is the last guess, and the reader stands at its line.
std::vector<Guess> guess_header(RecordReader& reader, const std::string& name,
                                std::span<const std::string> required) {
  std::vector<Guess> guesses;
  for (size_t tried = 0; tried < most_lines_above_header && reader.peek(); reader.skip()) {
    if (is_comment(*reader.peek())) continue;
    ++tried;
    for (const char delimiter : delimiters) {
      std::string copy(*reader.peek());
      std::vector<std::string_view> cells;
      try {
        cells = RecordReader(copy, name).read(delimiter);
      } catch (const kb::Error&) {
        cells.clear();  // a title need not be well formed
      }
      guesses.push_back(
          {reader.line(), delimiter, {cells.begin(), cells.end()}, missing_from(cells, required)});
      if (guesses.back().is_header()) return guesses;
    }
  }
  return guesses;
}

}  // namespace

bool is_failed_formula(std::string_view cell) {
  constexpr auto failures = std::to_array<std::string_view>(
      {"#N/A", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"});
  return std::ranges::any_of(
      failures, [&](std::string_view failure) { return kb::equal_ignoring_case(cell, failure); });
}

std::string read_table_bytes(const std::string& path) {
  return kb::read_input(path, max_table_bytes, "a table");
}

void report_unreadable(const kb::Error& error, std::string_view part, bool keep_going,
                       kb::Diagnostics& diagnostics) {
  if (keep_going && error.status() == kb::Error::bad_input) {
    diagnostics.strict_warning(std::string(error.place()),
                               fmt::format("{}; the {} is left out", error.cause(), part));
  } else {
    diagnostics.report(kb::Severity::error, error);
  }
}

Csv::Csv(std::string_view bytes, std::string name, std::span<const std::string> required,
         kb::Diagnostics& diagnostics, bool keep_going)
    : name_(std::move(name)), text_(std::make_unique<std::string>(kb::decode_text(bytes, name_))) {
  RecordReader reader(*text_, name_);
  if (!find_header(reader, required, diagnostics)) {
    diagnostics.strict_warning(name_, "the file is empty");
    return;
  }
  cells_.reserve(text_->size() / 8);
  while (const auto next = reader.peek()) {
    const uint32_t line = reader.line();
    if (is_comment(*next)) {
      reader.skip();
      continue;
    }
    try {
      add_record(reader.read(delimiter_), line, required);
    } catch (const kb::Error& error) {
      report_unreadable(error, "row", keep_going, diagnostics);
    }
    if (cells_.size() > max_cells(text_->size())) {
      throw kb::Error(place(line),
                      fmt::format("the rows lack most of the header's {} cells", header_.size()));
    }
    if (!records_.empty() && records_.back().line == line && reader.line() > line + 1) {
      warn_of_swallowed_rows(records_.back(), diagnostics);
    }
  }
  warn_of_nameless_cells(diagnostics);
}

size_t Csv::count_missing(std::string_view bytes, const std::string& name,
                          std::span<const std::string> columns) {
  std::string decoded = kb::decode_text(bytes, name);
  RecordReader reader(decoded, name);
  size_t fewest = columns.size();
  for (const Guess& guess : guess_header(reader, name, columns)) {
    fewest = std::min(fewest, guess.missing.size());
  }
  return fewest;
}

std::optional<size_t> Csv::find_column(std::string_view name) const {
  const auto found = std::ranges::find_if(
      header_, [&](const std::string& column) { return kb::equal_ignoring_case(column, name); });
  return found != header_.end() ? std::optional<size_t>(found - header_.begin()) : std::nullopt;
}

bool Csv::find_header(RecordReader& reader, std::span<const std::string> required,
                      kb::Diagnostics& diagnostics) {
  const std::vector<Guess> guesses = guess_header(reader, name_, required);
  if (guesses.empty()) return false;
  const Guess& header = guesses.back();
  if (!header.is_header()) {
    const Guess& best = *std::ranges::min_element(guesses, {}, [](const Guess& guess) {
      return std::pair(guess.missing.size(), -std::ssize(guess.cells));
    });
    throw kb::Error(place(best.line), fmt::format("the header has no column {}; it has {}",
                                                  kb::join(best.missing, ", ", kb::quote),
                                                  kb::quote(kb::join(best.cells, ", "))));
  }
  // A sorted file has its header among the rows, and so may two that were joined with `cat`.
  for (const Guess& other : guesses) {
    if (other.line == header.line || other.delimiter != header.delimiter) continue;
    const auto integers = std::ranges::count(other.cells, integer, kind_of);
    const auto filled = other.cells.size() - std::ranges::count(other.cells, "");
    if (other.cells.size() == header.cells.size() && header.cells.size() > 1 && integers > 0 &&
        2 * filled > other.cells.size()) {
      throw kb::Error(place(other.line),
                      fmt::format("this row is above the header, on line {}", header.line));
    }
    if (std::ranges::count_if(other.cells, is_number) > 1 && filled >= required.size() &&
        2 * filled > header.cells.size()) {
      diagnostics.strict_warning(
          place(other.line),
          fmt::format("this looks like a row, but is taken for a title, since the header is on "
                      "line {}",
                      header.line));
    }
  }
  delimiter_ = header.delimiter;
  name_columns(reader.read(delimiter_), header.line);
  return true;
}

void Csv::name_columns(Cells cells, uint32_t line) {
  while (!cells.empty() && cells.back().empty()) cells = cells.first(cells.size() - 1);
  if (cells.size() > max_columns) {
    throw kb::Error(place(line), fmt::format("a table may have at most {} columns", max_columns));
  }
  if (const auto number = std::ranges::find_if(cells, is_number); number != cells.end()) {
    throw kb::Error(place(line), fmt::format("the number {} cannot name a column: has a row lost "
                                             "the line break before it?",
                                             kb::quote(*number)));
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
  if (cells[0] == "=======" || cells[0].starts_with("||||||| ")) {
    throw kb::Error(place(line), std::string(kb::merge_conflict));
  }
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

// A stray quote that another one closes, rows later, makes one cell of all between them.
void Csv::warn_of_swallowed_rows(const Record& record, kb::Diagnostics& diagnostics) const {
  for (const std::string_view cell : cells(record)) {
    if (cell.find('\n') != std::string_view::npos &&
        std::ranges::count(cell, delimiter_) + 1 >= std::ssize(header_)) {
      diagnostics.strict_warning(place(record.line),
                                 "a quote on this line makes one cell of what look like rows");
    }
  }
}

// A column that is passed over as row numbers may be one that has lost its name.
void Csv::warn_of_nameless_cells(kb::Diagnostics& diagnostics) const {
  for (size_t column = 0; column < header_.size(); ++column) {
    if (!header_[column].empty()) continue;
    const auto found = std::ranges::find(
        records_, text, [&](const Record& record) { return kind_of(cells(record)[column]); });
    if (found == records_.end()) continue;
    diagnostics.strict_warning(
        place(found->line), fmt::format("column {} has no name, so its {} is not read", column + 1,
                                        kb::quote(cells(*found)[column])));
  }
}

// A short row is taken at its word only if, with blanks at its end, it looks like the whole ones.
void Csv::warn_of_shifted_cells(kb::Diagnostics& diagnostics,
                                const std::function<bool(const Record&)>& matters) const {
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
      const std::string sign =
          usual_kinds[column] == 0
              ? ""
              : fmt::format(": {} reads {}", kb::printable(header_[column]), kb::quote(cell));
      diagnostics.report(
          !matters || matters(record) ? diagnostics.strict_severity() : kb::Severity::warning,
          {place(record.line), fmt::format("the row has {} of {} cells, so some may have shifted{}",
                                           record.size, header_.size(), sign)});
      break;
    }
  }
}

}  // namespace tuning
