#include "bundler/write/index_writer.h"

#include <algorithm>
#include <bit>
#include <stdexcept>

#include "loader/format/model/limits.h"
#include "loader/format/v1/layout.h"
#include "support/checksum.h"
#include "support/error.h"

namespace bundler {
namespace {

void append_number(std::string& out, uint64_t value, size_t width) {
  out.append(reinterpret_cast<const char*>(&value), width);
}

}  // namespace

void GridCells::add(std::span<const uint64_t> row) {
  if (row.size() != columns_) throw std::logic_error("a grid's row has the wrong length");
  cells_.insert(cells_.end(), row.begin(), row.end());
  ++rows_;
}

std::string GridCells::encode() const {
  if (columns_ > kb::layout::max_grid_columns) throw kb::Error("a table has too many columns");
  std::string out;
  append_number(out, rows_, sizeof(uint32_t));
  append_number(out, columns_, sizeof(uint32_t));

  // The range is taken as signed, so that a column of small negative numbers stays narrow.
  std::vector<uint64_t> bases;
  std::vector<size_t> widths;
  for (size_t column = 0; column < columns_; ++column) {
    int64_t low = rows_ == 0 ? 0 : static_cast<int64_t>(cells_[column]);
    int64_t high = low;
    for (size_t cell = column; cell < cells_.size(); cell += columns_) {
      low = std::min(low, static_cast<int64_t>(cells_[cell]));
      high = std::max(high, static_cast<int64_t>(cells_[cell]));
    }
    bases.push_back(static_cast<uint64_t>(low));
    widths.push_back((std::bit_width(static_cast<uint64_t>(high) - bases.back()) + 7) / 8);
    append_number(out, bases.back(), sizeof(uint64_t));
    append_number(out, widths.back(), sizeof(uint8_t));
  }
  for (size_t cell = 0; cell < cells_.size(); ++cell) {
    append_number(out, cells_[cell] - bases[cell % columns_], widths[cell % columns_]);
  }
  return out;
}

uint64_t IndexWriter::text(std::string_view text) {
  if (text.find('\0') != std::string_view::npos) {
    throw kb::Error("a bundle cannot hold the text " + kb::quote(text) + ": it has a NUL");
  }
  return store(std::string(text) + '\0');
}

uint64_t IndexWriter::name(std::string_view name) {
  if (name.size() > kb::max_name_size) {
    throw kb::Error("the name " + kb::quote(name) + " is longer than the limit of " +
                    std::to_string(kb::max_name_size) + " bytes");
  }
  return text(name);
}

uint64_t IndexWriter::store(std::string item) {
  const auto [entry, is_new] = offsets_.try_emplace(std::move(item), bytes_.size());
  if (is_new) bytes_ += entry->first;
  return entry->second;
}

std::string IndexWriter::page_checksums() const {
  using kb::layout::page_size;
  std::string out;
  for (size_t offset = 0; offset < bytes_.size(); offset += page_size) {
    append_number(out, kb::checksum(kb::Bytes(bytes_).substr(offset, page_size)), sizeof(uint64_t));
  }
  return out;
}

}  // namespace bundler
