#include "aot/schedule/scheduler.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <set>

#include "support/host/parallel.h"

namespace aot {
namespace {

constexpr unsigned max_attempts = 3;
constexpr auto jobserver_poll = std::chrono::milliseconds(10);

class Scheduler {
 public:
  Scheduler(const std::vector<Task>& tasks, Capacity capacity)
      : tasks_(tasks),
        capacity_(std::move(capacity)),
        states_(tasks.size()),
        slots_(capacity_.slots) {
    // A task that others wait for is as urgent as they are, and no more, so that what it makes is
    // used up soon.
    for (size_t index = tasks.size(); index-- > 0;) {
      states_[index].urgency = std::max(states_[index].urgency, tasks[index].time);
      if (const std::optional<size_t> after = tasks[index].after) {
        states_[*after].urgency = std::max(states_[*after].urgency, states_[index].urgency);
        states_[*after].waiting.push_back(index);
      } else {
        make_ready(index);
      }
    }
  }

  void work(unsigned lane) {
    std::unique_lock lock(mutex_);
    while (const std::optional<size_t> index = next(lock)) {
      const Attempt attempt{.lane = lane, .last = ++states_[*index].attempts == max_attempts};
      lock.unlock();
      try {
        const Task::End end = tasks_[*index].run(attempt);
        lock.lock();
        finish(*index, end);
      } catch (...) {
        if (!lock) lock.lock();
        finish(*index, Task::End::stop);
        throw;
      }
    }
  }

 private:
  struct State {
    Seconds urgency{};
    std::vector<size_t> waiting;
    unsigned attempts = 0;
    unsigned cuts = 0;  // how many there had been when the attempt started
    uint64_t memory = 0;
  };

  void make_ready(size_t index) { ready_.emplace(-states_[index].urgency, index); }

  // Only the most urgent task may start. If smaller ones could pass it, it might never fit.
  std::optional<size_t> next(std::unique_lock<std::mutex>& lock) {
    while (!stopping_ && !kb::interrupted() && (!ready_.empty() || running_ > 0)) {
      if (ready_.empty() || !fits(ready_.begin()->second)) {
        changed_.wait(lock);
      } else if (running_ > 0 && capacity_.jobserver && !capacity_.jobserver->try_take()) {
        changed_.wait_for(lock, jobserver_poll);
      } else {
        const size_t index = ready_.extract(ready_.begin()).value().second;
        ++running_;
        states_[index].cuts = cuts_;
        memory_ += states_[index].memory;
        return index;
      }
    }
    return std::nullopt;
  }

  bool fits(size_t index) {
    State& state = states_[index];
    const bool alone = state.attempts + 1 == max_attempts;
    state.memory = alone ? capacity_.memory : std::max<uint64_t>(tasks_[index].memory(), 1);
    return running_ == 0 || (running_ < slots_ && memory_ <= capacity_.memory &&
                             state.memory <= capacity_.memory - memory_);
  }

  void adjust_slots(Task::End end) {
    if (end == Task::End::killed) {
      slots_ = std::max(std::min(slots_, running_) / 2, 1U);
      ++cuts_;
      survivors_ = 0;
    } else if (slots_ < capacity_.slots && ++survivors_ == slots_) {
      ++slots_;
      survivors_ = 0;
    }
  }

  void finish(size_t index, Task::End end) {
    // An attempt from before the last cut says nothing of whether that cut was enough.
    if (states_[index].cuts == cuts_) adjust_slots(end);
    if (end == Task::End::killed) {
      make_ready(index);
    } else {
      for (const size_t waiting : states_[index].waiting) make_ready(waiting);
    }
    stopping_ |= end == Task::End::stop;
    --running_;
    memory_ -= states_[index].memory;
    if (capacity_.jobserver && capacity_.jobserver->tokens() > 0) capacity_.jobserver->give_back();
    changed_.notify_all();
  }

  const std::vector<Task>& tasks_;
  Capacity capacity_;
  std::vector<State> states_;
  std::set<std::pair<Seconds, size_t>> ready_;
  unsigned slots_;
  unsigned cuts_ = 0;
  unsigned survivors_ = 0;  // attempts that were not killed, since `slots_` last changed
  unsigned running_ = 0;
  uint64_t memory_ = 0;
  bool stopping_ = false;
  std::mutex mutex_;
  std::condition_variable changed_;
};

}  // namespace

void run_tasks(const std::vector<Task>& tasks, Capacity capacity) {
  const auto lanes = static_cast<unsigned>(std::min<size_t>(capacity.slots, tasks.size()));
  Scheduler scheduler(tasks, std::move(capacity));
  kb::parallel_for(lanes, lanes, [&](size_t lane) { scheduler.work(lane); });
}

}  // namespace aot
