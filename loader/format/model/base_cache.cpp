#include "loader/format/model/base_cache.h"

#include "support/locks.h"

namespace kb {

BaseCache::Data BaseCache::find(uint64_t frame) {
  const auto lock = lock_state();
  const auto found = by_frame_.find(frame);
  if (found == by_frame_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found->second);
  return found->second->data;
}

bool BaseCache::wants(uint64_t frame, size_t size, bool is_costly) {
  const auto lock = lock_state();
  const bool is_repeated = was_needed_[frame % was_needed_.size()];
  was_needed_[frame % was_needed_.size()] = true;
  return size <= budget_ && (keeps_all_ || (is_repeated && is_costly));
}

void BaseCache::keep(uint64_t frame, const Data& data, size_t size) {
  // Spliced in last, so that a failed allocation leaves the list and the map in step.
  std::list<Entry> fresh = {{frame, data, size}};
  const auto lock = lock_state();
  if (size > budget_ || !by_frame_.emplace(frame, fresh.begin()).second) return;
  entries_.splice(entries_.begin(), fresh);
  held_ += size;
  evict_over_budget();
}

void BaseCache::keep_copy(uint64_t frame, Bytes bytes) {
  if (const auto lock = lock_state(); bytes.size() > budget_) return;
  const std::shared_ptr<char[]> copy(new char[bytes.size()]);
  bytes.copy(copy.get(), bytes.size());
  keep(frame, copy, bytes.size());
}

void BaseCache::set_budget(size_t bytes) {
  const auto lock = lock_state();
  budget_ = bytes;
  keeps_all_ = true;
  evict_over_budget();
}

size_t BaseCache::bytes_held() const {
  const auto lock = lock_state();
  return held_;
}

void BaseCache::evict_over_budget() {
  while (held_ > budget_) {
    held_ -= entries_.back().size;
    by_frame_.erase(entries_.back().frame);
    entries_.pop_back();
  }
}

}  // namespace kb
