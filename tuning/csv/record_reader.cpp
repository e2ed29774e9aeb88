#include "tuning/csv/record_reader.h"

#include <algorithm>
#include <memory>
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
    : text_(text), name_(std::move(name)), line_{1, 0, std::min(text.find('\n'), text.size())} {}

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
  for (std::string_view rest = line_text();;) {
    const std::optional<std::string_view> quoted = take_quoted(rest, delimiter);
    const size_t end = rest.find(delimiter);
    const std::string_view plain = unpadded(rest.substr(0, end));
    // That can shift cells. A quote inside an unquoted cell, as in k<"a">, is harmless.
    if (quoted && !plain.empty()) refuse(kb::quote(plain) + " follows a closing quote");
    cells_.push_back(quoted.value_or(plain));
    if (end == std::string_view::npos) break;
    rest.remove_prefix(end + 1);
  }
  skip();
  return cells_;
}

// If `rest` starts with a quoted cell, this gives its text, and leaves the reader and `rest` after
// the closing quote, which may be on a later line.
std::optional<std::string_view> RecordReader::take_quoted(std::string_view& rest, char delimiter) {
  const auto open =
      std::ranges::find_if(rest, [&](char c) { return c == delimiter || (c != ' ' && c != '\t'); });
  if (open == rest.end() || *open != '"') return std::nullopt;
  const size_t start = std::to_address(open) - text_.data() + 1;

  const Line opened = line_;
  const std::string_view reach = std::string_view(text_).substr(0, opened.end + max_line_bytes);
  size_t close = reach.find('"', start);
  while (close != std::string_view::npos && text_[close + 1] == '"') {
    close = reach.find('"', close + 2);
  }
  if (close == std::string_view::npos) refuse("a quote is never closed");
  while (line_.end < close) skip();
  if (line_.end - opened.end > max_line_bytes) {
    line_ = opened;
    refuse("a quote is never closed");
  }
  rest = line_text().substr(close + 1 - line_.start);

  size_t end = start;
  for (size_t i = start; i < close; i += text_[i] == '"' ? 2 : 1) text_[end++] = text_[i];
  return unpadded({&text_[start], end - start});
}

void RecordReader::refuse(const std::string& why) {
  const std::string place = fmt::format("{}:{}", name_, line_.number);
  skip();
  throw kb::Error(place, why);
}

}  // namespace tuning
