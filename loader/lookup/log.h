#pragma once

#include <string>

#include <kbundle/kbundle.h>

#include "support/error.h"
#include "support/locks.h"

namespace kb {

// The caller's log callback, if it has set one. Thread-safe.
class Log {
 public:
  void set(kb_log_callback callback, void* context) {
    const auto lock = lock_state();
    callback_ = callback;
    context_ = context;
  }

  void write(const std::string& message) const {
    auto lock = lock_state();
    const Log copy = *this;
    lock.unlock();
    if (copy.callback_ != nullptr) copy.callback_(copy.context_, printable(message).c_str());
  }

 private:
  kb_log_callback callback_ = nullptr;
  void* context_ = nullptr;
};

}  // namespace kb
