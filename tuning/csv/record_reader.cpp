#include "tuning/csv/record_reader.h"

#include <bit>
#include <cstring>
#include <new>
#include <utility>

#include <fmt/core.h>

#include "support/error.h"
#include "support/text.h"

namespace tuning {

std::string_view unpadded(std::string_view cell) {
  const auto is_plain = [](char c) { return c > ' ' && (c & 0x80) == 0; };
  if (cell.empty() || (is_plain(cell.front()) && is_plain(cell.back()))) return cell;
  for (size_t size = 0; size != cell.size();) {
    size = cell.size();
    cell = kb::trim(cell);
    // No-break and zero-width spaces, and the byte order marks that `cat` leaves inside.
    for (const std::string_view pad : {"\xc2\xa0", "\xe2\x80\x8b", "\xef\xbb\xbf"}) {
      if (cell.starts_with(pad)) cell.remove_prefix(pad.size());
      if (cell.ends_with(pad)) cell.remove_suffix(pad.size());
    }
  }
  return cell;
}

RecordReader::RecordReader(std::string& text, std::string name)
    : text_(text), name_(std::move(name)), line_{1, 0, std::min(text.find('\n'), text.size())} {
  csv_init(&parser_, CSV_STRICT);
}

std::optional<std::string_view> RecordReader::peek() {
  for (; line_.start < text_.size(); skip()) {
    if (line_text().size() > max_line_bytes) {
      refuse(fmt::format("the line is longer than the limit of {} bytes", max_line_bytes));
    }
    if (const std::string_view text = unpadded(line_text()); !text.empty()) return text;
  }
  return std::nullopt;
}

void RecordReader::skip() {
  const size_t start = std::min(line_.end + 1, text_.size());
  const size_t end = std::min(text_.find('\n', start), text_.size());
  line_ = {line_.number + 1, start, end};
}

const std::vector<std::string_view>& RecordReader::read(char delimiter) {
  cells_.clear();
  // libcsv copies byte by byte, which would make a plan of AITER's tables a third slower.
  if (line_text().find('"') == std::string_view::npos) {
    split_line(delimiter);
    skip();
    return cells_;
  }
  csv_set_delim(&parser_, delimiter);
  next_cell_ = &text_[line_.start];
  for (Line quote_opened = line_;;) {
    const size_t cells_before = cells_.size();
    parse_line(delimiter);
    if (cells_.size() != cells_before) quote_opened = line_;
    parse("\n");
    skip();
    if (!parser_.quoted) return cells_;
    if (line_.start == text_.size() || line_.end - quote_opened.end > max_line_bytes) {
      line_ = quote_opened;
      refuse("a quote is never closed");
    }
  }
}

void RecordReader::split_line(char delimiter) {
  for (std::string_view rest = line_text();;) {
    const size_t end = rest.find(delimiter);
    cells_.push_back(unpadded(rest.substr(0, end)));
    if (end == std::string_view::npos) return;
    rest.remove_prefix(end + 1);
  }
}

// Strict mode stops at text after a closing quote, which can shift cells and is refused. It also
// stops at a quote inside an unquoted cell, as in k<"a">, which is harmless.
void RecordReader::parse_line(char delimiter) {
  std::string_view rest = line_text();
  // So that the callback allocates nothing, and throws nothing through C.
  cells_.reserve(std::bit_ceil(cells_.size() + rest.size() + 1));
  for (rest.remove_prefix(parse(rest)); !rest.empty(); rest.remove_prefix(parse(rest))) {
    const std::string_view stray = rest.substr(0, rest.find(delimiter));
    if (!parser_.quoted) {
      csv_set_opts(&parser_, 0);
      parse(stray);
      csv_set_opts(&parser_, CSV_STRICT);
    } else if (!unpadded(stray).empty()) {
      refuse(kb::quote(unpadded(stray)) + " follows a closing quote");
    }
    rest.remove_prefix(stray.size());
  }
}

size_t RecordReader::parse(std::string_view part) {
  const auto add_cell = [](void* bytes, size_t size, void* reader) {
    auto& self = *static_cast<RecordReader*>(reader);
    std::memcpy(self.next_cell_, bytes, size);
    self.cells_.push_back(unpadded({self.next_cell_, size}));
    self.next_cell_ += size;
  };
  const size_t parsed = csv_parse(&parser_, part.data(), part.size(), add_cell, nullptr, this);
  if (csv_error(&parser_) == CSV_ENOMEM) throw std::bad_alloc();
  return parsed;
}

void RecordReader::refuse(const std::string& why) {
  const std::string place = fmt::format("{}:{}", name_, line_.number);
  csv_fini(&parser_, nullptr, nullptr, nullptr);
  skip();
  throw kb::Error(place, why);
}

}  // namespace tuning
