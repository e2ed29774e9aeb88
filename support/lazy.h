#pragma once

#include <atomic>
#include <memory>

namespace kb {

// A value that is made on first use, with no lock. Threads that race may each make one; all of them
// get the first that was finished.
template <typename T>
class Lazy {
 public:
  Lazy() = default;
  Lazy(const Lazy&) = delete;
  Lazy& operator=(const Lazy&) = delete;
  ~Lazy() { delete value_.load(); }

  // `make` returns a std::unique_ptr<T>.
  template <typename Make>
  T& get(Make make) const {
    T* const value = value_.load(std::memory_order_acquire);
    return value != nullptr ? *value : make_first(make);
  }

 private:
  template <typename Make>
  [[gnu::noinline]] T& make_first(Make make) const {
    std::unique_ptr<T> fresh = make();
    T* first = nullptr;
    return value_.compare_exchange_strong(first, fresh.get()) ? *fresh.release() : *first;
  }

  mutable std::atomic<T*> value_ = nullptr;
};

}  // namespace kb
