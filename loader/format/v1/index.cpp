#include "loader/format/v1/index.h"

#include <algorithm>

#include "support/checksum.h"
#include "support/error.h"

namespace kb::v1 {

using layout::page_size;

Index::Index(std::string name, Bytes bytes)
    : name_(std::move(name)), bytes_(bytes), checked_(bytes.size() / page_size + 1) {}

const char* Index::read(uint64_t offset, uint64_t size) const {
  if (offset > bytes_.size() || size > bytes_.size() - offset) {
    damaged("a reference leads out of the index");
  }
  return read_in_bounds(offset, size);
}

std::string_view Index::text(uint64_t offset) const {
  for (uint64_t start = offset;;) {
    read(start, 1);
    const Bytes rest_of_page = bytes_.substr(start, page_size - start % page_size);
    const size_t end = rest_of_page.find('\0');
    if (end != Bytes::npos) return bytes_.substr(offset, start + end - offset);
    start += rest_of_page.size();
  }
}

void Index::damaged(std::string_view what) const {
  throw Error(KB_DAMAGED, name_, "the bundle is damaged: " + std::string(what));
}

void Index::check_pages(uint64_t offset, uint64_t size) const {
  for (uint64_t page = offset / page_size; page * page_size < offset + size; ++page) {
    if (checked_[page].load(std::memory_order_relaxed)) continue;
    const auto expected = load<uint64_t>(bytes_.data() + bytes_.size() + page * sizeof(uint64_t));
    if (checksum(bytes_.substr(page * page_size, page_size)) != expected) {
      damaged("page " + std::to_string(page) + " of the index fails its checksum");
    }
    checked_[page].store(true, std::memory_order_relaxed);
  }
}

Grid::Grid(const Index& index, uint64_t offset, size_t columns) : index_(&index) {
  const char* const header = index.read(offset, layout::grid_header_size);
  rows_ = load<uint32_t>(header);
  const uint64_t stored_columns = load<uint32_t>(header + sizeof(uint32_t));
  if (stored_columns < columns || stored_columns > layout::max_grid_columns) {
    index.damaged("a grid has the wrong number of columns");
  }

  offset += layout::grid_header_size;
  const char* column = index.read(offset, stored_columns * layout::grid_column_size);
  columns_.reserve(stored_columns);
  for (; columns_.size() < stored_columns; column += layout::grid_column_size) {
    const auto width = load<uint8_t>(column + sizeof(uint64_t));
    if (width > sizeof(uint64_t)) index.damaged("a grid's column is too wide");
    const uint64_t mask = width == 0 ? 0 : ~uint64_t{0} >> (64 - 8 * width);
    columns_.push_back({load<uint64_t>(column), mask, row_size_});
    row_size_ += width;
  }

  // Rows of no width take no room, so they need a bound of their own.
  first_row_ = offset + stored_columns * layout::grid_column_size;
  if (row_size_ == 0 && rows_ > layout::max_equal_rows) index.damaged("a grid repeats one row");
  if (rows_ * row_size_ > index.size() - first_row_) {
    index.damaged("a grid runs past the end of the index");
  }
}

}  // namespace kb::v1
