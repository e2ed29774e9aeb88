// Checked access to the index of a bundle that may be damaged. Every read is bounds-checked, and a
// page's checksum is checked when it is first read, so that opening costs the same at any size.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <kbundle/kbundle.h>

#include "loader/format/v1/layout.h"
#include "support/load.h"
#include "support/mapped_file.h"

namespace kb::v1 {

class Index {
 public:
  // The page checksums follow `bytes`. `name` is the file's, for messages.
  Index(std::string name, Bytes bytes);

  uint64_t size() const { return bytes_.size(); }

  const char* read(uint64_t offset, uint64_t size) const;
  std::string_view text(uint64_t offset) const;  // a NUL follows it
  [[noreturn]] void damaged(std::string_view what) const;

 private:
  friend class Grid;

  const char* read_in_bounds(uint64_t offset, uint64_t size) const {
    const uint64_t page = offset / layout::page_size;
    if (offset % layout::page_size + size > layout::page_size ||
        !checked_[page].load(std::memory_order_relaxed)) [[unlikely]] {
      check_pages(offset, size);
    }
    return bytes_.data() + offset;
  }
  void check_pages(uint64_t offset, uint64_t size) const;

  std::string name_;
  Bytes bytes_;
  mutable std::vector<std::atomic<bool>> checked_;
};

// A table of numbers in the index.
class Grid {
  struct Column {
    uint64_t base;
    uint64_t mask;
    uint64_t offset;
  };

 public:
  class Row {
   public:
    // Eight bytes are always there to load, since the page checksums follow the index.
    uint64_t operator[](size_t column) const {
      const Column& layout = grid_->columns_[column];
      return layout.base + (load<uint64_t>(data_ + layout.offset) & layout.mask);
    }
    int64_t number(size_t column) const { return static_cast<int64_t>((*this)[column]); }
    std::string_view text(size_t column) const { return grid_->index_->text((*this)[column]); }
    // For a text that is kept. Many rows may refer to one, so its size needs a bound.
    std::string copy_of_text(size_t column, size_t most_bytes) const {
      const std::string_view stored = text(column);
      if (stored.size() > most_bytes) grid_->index_->damaged("a name is too long");
      return std::string(stored);
    }
    Grid grid(size_t column, size_t columns) const {
      return {*grid_->index_, (*this)[column], columns};
    }

    // The cell, which must not be more than `most`.
    template <typename T>
    T at_most(size_t column, T most) const {
      const uint64_t value = (*this)[column];
      if (value > static_cast<uint64_t>(most)) grid_->index_->damaged("a value is out of range");
      return static_cast<T>(value);
    }

   private:
    friend class Grid;
    Row(const Grid* grid, const char* data) : grid_(grid), data_(data) {}

    const Grid* grid_;
    const char* data_;
  };

  struct Iterator {
    Row operator*() const { return (*grid)[row]; }
    void operator++() { ++row; }
    bool operator==(const Iterator&) const = default;

    const Grid* grid;
    uint64_t row;
  };

  // It must have at least `columns` columns. More are allowed, so that the format can grow.
  Grid(const Index& index, uint64_t offset, size_t columns);

  uint64_t size() const { return rows_; }
  size_t column_count() const { return columns_.size(); }
  Iterator begin() const { return {this, 0}; }
  Iterator end() const { return {this, rows_}; }

  Row operator[](uint64_t row) const {
    if (row >= rows_) index_->damaged("a reference leads past the end of its grid");
    return {this, index_->read_in_bounds(first_row_ + row * row_size_, row_size_)};
  }

 private:
  const Index* index_;
  uint64_t rows_ = 0;
  uint64_t row_size_ = 0;
  uint64_t first_row_ = 0;
  std::vector<Column> columns_;
};

// The first of 0 to count - 1 that is not `before`, or count.
template <typename Before>
uint64_t first_not(uint64_t count, Before before) {
  uint64_t low = 0;
  while (low < count) {
    const uint64_t middle = low + (count - low) / 2;
    if (before(middle)) {
      low = middle + 1;
    } else {
      count = middle;
    }
  }
  return low;
}

}  // namespace kb::v1
