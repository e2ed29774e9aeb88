#pragma once

#include <mutex>
#include <ranges>
#include <string>
#include <unordered_map>
#include <vector>

namespace kb {

// Works out each key's value once, however many threads ask. Other keys do not wait for it.
template <typename Value>
class Memo {
 public:
  template <typename Compute>
  const Value& get(const std::string& key, const Compute& compute) {
    std::unique_lock table_lock(mutex_);
    Slot& slot = slots_[key];
    table_lock.unlock();

    const std::scoped_lock slot_lock(slot.mutex);
    if (!slot.known) slot.value = compute();
    slot.known = true;
    return slot.value;
  }

  std::vector<std::string> keys() {
    const std::scoped_lock lock(mutex_);
    const auto all = std::views::keys(slots_);
    return {all.begin(), all.end()};
  }

 private:
  struct Slot {
    std::mutex mutex;
    bool known = false;
    Value value{};
  };

  std::mutex mutex_;
  std::unordered_map<std::string, Slot> slots_;
};

}  // namespace kb
