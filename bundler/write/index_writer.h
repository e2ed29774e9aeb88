#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace bundler {

// The cells of a grid, row after row.
class GridCells {
 public:
  explicit GridCells(size_t columns) : columns_(columns) {}

  void add(std::span<const uint64_t> row);
  void add(std::initializer_list<uint64_t> row) { add(std::span(row.begin(), row.size())); }
  size_t size() const { return rows_; }

  std::string encode() const;

 private:
  size_t columns_;
  size_t rows_ = 0;
  std::vector<uint64_t> cells_;
};

// Lays out the index. Each call returns an offset in it, and equal texts and grids are stored once.
class IndexWriter {
 public:
  uint64_t text(std::string_view text);
  uint64_t name(std::string_view name);  // a text that readers hold to the limit for a name
  uint64_t block(std::string bytes) { return store(std::move(bytes)); }
  uint64_t grid(const GridCells& cells) { return store(cells.encode()); }

  const std::string& bytes() const { return bytes_; }
  std::string page_checksums() const;

 private:
  uint64_t store(std::string item);

  std::string bytes_;
  std::unordered_map<std::string, uint64_t> offsets_;
};

}  // namespace bundler
