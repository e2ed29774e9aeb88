// Signals, and the thread that calls HIP back when one reaches a value.
#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>

#include "tests/fakes/hsa/fake_hsa.h"

namespace fake::hsa {
namespace {

struct Signal {
  hsa_signal_value_t value = 0;
  hsa_queue_t* queue = nullptr;  // if it is a doorbell
};

struct Condition {
  hsa_signal_t signal;
  hsa_signal_condition_t relation;
  hsa_signal_value_t operand;

  hsa_signal_value_t value() const { return object_at<Signal>(signal.handle)->value; }

  bool holds() const {
    if (relation == HSA_SIGNAL_CONDITION_EQ) return value() == operand;
    if (relation == HSA_SIGNAL_CONDITION_NE) return value() != operand;
    return relation == HSA_SIGNAL_CONDITION_LT ? value() < operand : value() >= operand;
  }
};

struct Handler {
  Condition condition;
  hsa_amd_signal_handler call;
  void* context;
};

std::mutex mutex;  // guards every signal's value, and the handlers
auto& changed = *new std::condition_variable;
auto& handlers = *new std::list<Handler>;

[[noreturn]] void run_handlers() {
  std::unique_lock lock(mutex);
  for (;;) {
    auto due = handlers.end();
    changed.wait(lock, [&] {
      due = std::ranges::find_if(handlers, &Condition::holds, &Handler::condition);
      return due != handlers.end();
    });
    const Handler handler = *due;
    const hsa_signal_value_t value = handler.condition.value();
    handlers.erase(due);
    lock.unlock();
    const bool stays = handler.call(value, handler.context);
    lock.lock();
    if (stays) handlers.push_back(handler);
  }
}

void store(hsa_signal_t handle, hsa_signal_value_t value) {
  Signal& signal = *object_at<Signal>(handle.handle);
  if (signal.queue != nullptr) {
    run_packets(signal.queue);
    return;
  }
  const std::scoped_lock lock(mutex);
  signal.value = value;
  changed.notify_all();
}

}  // namespace

hsa_signal_t create_doorbell(hsa_queue_t* queue) { return {handle_of(new Signal{.queue = queue})}; }

}  // namespace fake::hsa

using namespace fake::hsa;

hsa_status_t hsa_signal_create(hsa_signal_value_t value, uint32_t /*count*/,
                               const hsa_agent_t* /*consumers*/, hsa_signal_t* out) {
  *out = {handle_of(new Signal{value})};
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_signal_create(hsa_signal_value_t value, uint32_t count,
                                   const hsa_agent_t* consumers, uint64_t /*attributes*/,
                                   hsa_signal_t* out) {
  return hsa_signal_create(value, count, consumers, out);
}

// The signal is kept, since a handler may still be waiting on it.
hsa_status_t hsa_signal_destroy(hsa_signal_t /*signal*/) { return HSA_STATUS_SUCCESS; }

hsa_signal_value_t hsa_signal_load_relaxed(hsa_signal_t signal) {
  const std::scoped_lock lock(mutex);
  return object_at<Signal>(signal.handle)->value;
}

void hsa_signal_store_relaxed(hsa_signal_t signal, hsa_signal_value_t value) {
  store(signal, value);
}

void hsa_signal_store_screlease(hsa_signal_t signal, hsa_signal_value_t value) {
  store(signal, value);
}

void hsa_signal_silent_store_relaxed(hsa_signal_t signal, hsa_signal_value_t value) {
  store(signal, value);
}

void hsa_signal_add_relaxed(hsa_signal_t signal, hsa_signal_value_t value) {
  const std::scoped_lock lock(mutex);
  object_at<Signal>(signal.handle)->value += value;
  changed.notify_all();
}

void hsa_signal_subtract_relaxed(hsa_signal_t signal, hsa_signal_value_t value) {
  hsa_signal_add_relaxed(signal, -value);
}

hsa_signal_value_t hsa_signal_wait_scacquire(hsa_signal_t signal, hsa_signal_condition_t relation,
                                             hsa_signal_value_t operand, uint64_t timeout,
                                             hsa_wait_state_t /*state*/) {
  // A tick is a nanosecond. "For ever" is the largest number, which would overflow a deadline.
  const std::chrono::nanoseconds limit(std::min(timeout, uint64_t{1} << 50));
  const Condition condition = {signal, relation, operand};
  std::unique_lock lock(mutex);
  changed.wait_for(lock, limit, [&] { return condition.holds(); });
  return condition.value();
}

hsa_status_t hsa_amd_signal_async_handler(hsa_signal_t signal, hsa_signal_condition_t relation,
                                          hsa_signal_value_t operand, hsa_amd_signal_handler call,
                                          void* context) {
  static std::once_flag started;
  std::call_once(started, [] { std::thread(run_handlers).detach(); });
  const std::scoped_lock lock(mutex);
  handlers.push_back({{signal, relation, operand}, call, context});
  changed.notify_all();
  return HSA_STATUS_SUCCESS;
}
