#pragma once

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <unordered_map>

#include "support/mapped_file.h"

namespace kb {

// Decoded objects that others are stored as differences from, within a budget of bytes. The least
// recently used go first. Thread-safe; a reader's copy of the pointer outlives an eviction.
class BaseCache {
 public:
  using Data = std::shared_ptr<const char[]>;

  Data find(uint64_t frame);

  // Whether to keep a base that is about to be decoded. Most are needed once, and new memory is
  // slow, so it takes a costly one's second time. A caller who sets a budget has all of them kept.
  bool wants(uint64_t frame, size_t size, bool is_costly);

  void keep(uint64_t frame, const Data& data, size_t size);
  void keep_copy(uint64_t frame, Bytes bytes);
  void set_budget(size_t bytes);
  size_t bytes_held() const;

 private:
  struct Entry {
    uint64_t frame;
    Data data;
    size_t size;
  };

  void evict_over_budget();

  std::list<Entry> entries_;  // the most recently used first
  std::unordered_map<uint64_t, std::list<Entry>::iterator> by_frame_;
  size_t budget_ = size_t{16} << 20;  // more costs as much in fresh pages as it saves in decoding
  size_t held_ = 0;
  bool keeps_all_ = false;
  std::bitset<8192> was_needed_;  // frames share these, which at worst keeps one too soon
};

}  // namespace kb
