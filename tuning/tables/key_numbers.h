#pragma once

#include <bit>
#include <cstdint>
#include <functional>
#include <vector>

#include "loader/format/model/schema.h"

namespace tuning {

// Numbers distinct keys in the order in which they come. Every row of every table passes through
// here, and a std::unordered_map, with its node for each, took a fifth of the time of a whole plan.
class KeyNumbers {
 public:
  using Key = std::vector<kb::KeyCell>;

  // The position of `key` in `keys`, to which it is added if it is new.
  uint32_t number(const Key& key, std::vector<Key>& keys) {
    if (2 * keys.size() >= slots_.size()) grow();
    uint64_t mixed = 0;
    for (const kb::KeyCell& cell : key) {
      // std::hash leaves a number as it is, and sizes are mostly multiples of a power of two.
      mixed = (std::rotl(mixed, 32) ^ std::hash<kb::KeyCell>()(cell)) * 0x9e3779b97f4a7c15;
    }
    const auto hash = static_cast<uint32_t>(mixed >> 32);
    Slot& slot = find(
        hash, [&](const Slot& taken) { return taken.hash == hash && keys[taken.number] == key; });
    if (slot.number == none) {
      slot = {hash, static_cast<uint32_t>(keys.size())};
      keys.push_back(key);
    }
    return slot.number;
  }

 private:
  static constexpr uint32_t none = UINT32_MAX;
  struct Slot {
    uint32_t hash = 0;
    uint32_t number = none;
  };

  template <typename Fits>
  Slot& find(size_t start, Fits fits) {
    for (size_t i = start;; ++i) {
      Slot& slot = slots_[i & (slots_.size() - 1)];
      if (slot.number == none || fits(slot)) return slot;
    }
  }

  void grow() {
    std::vector<Slot> old(slots_.size() * 2);
    old.swap(slots_);
    for (const Slot& slot : old) {
      if (slot.number != none) find(slot.hash, [](const Slot&) { return false; }) = slot;
    }
  }

  std::vector<Slot> slots_ = std::vector<Slot>(64);
};

}  // namespace tuning
