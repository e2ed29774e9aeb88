#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "bundler/delta/compress.h"

namespace bundler {

// Compressing reads each object many times. This keeps as many in memory as a budget allows.
class ResidentObjects {
 public:
  using Loaded = std::shared_ptr<const std::string>;

  explicit ResidentObjects(std::span<const UsedObject> objects) : objects_(objects) {
    constexpr uint64_t budget = 256 << 20;
    uint64_t total = 0;
    for (const UsedObject& object : objects) {
      total += object.data.size;
      if (total > budget) break;
      kept_.emplace_back();
    }
  }

  size_t count() const { return objects_.size(); }
  uint64_t size_of(size_t object) const { return objects_[object].data.size; }
  uint64_t uses_of(size_t object) const { return objects_[object].uses; }

  // No other thread may be loading the same object.
  Loaded load_and_keep(size_t object) {
    Loaded bytes = load(object);
    if (object < kept_.size()) kept_[object] = bytes;
    return bytes;
  }

  Loaded load(size_t object) const {
    if (object < kept_.size() && kept_[object]) return kept_[object];
    return std::make_shared<const std::string>(objects_[object].data.read());
  }

 private:
  std::span<const UsedObject> objects_;
  std::vector<Loaded> kept_;
};

}  // namespace bundler
