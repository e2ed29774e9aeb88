#include "support/locks.h"

#include <pthread.h>

namespace kb {
namespace {

constinit std::mutex modules_mutex;
constinit std::mutex state_mutex;

void lock_both() {
  modules_mutex.lock();
  state_mutex.lock();
}

void unlock_both() {
  state_mutex.unlock();
  modules_mutex.unlock();
}

[[gnu::constructor]] void guard_forks() { pthread_atfork(lock_both, unlock_both, unlock_both); }

}  // namespace

std::unique_lock<std::mutex> lock_modules() { return std::unique_lock(modules_mutex); }

std::unique_lock<std::mutex> lock_state() { return std::unique_lock(state_mutex); }

}  // namespace kb
