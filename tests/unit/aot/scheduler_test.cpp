#include "aot/schedule/scheduler.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <random>
#include <thread>

#include <doctest/doctest.h>

namespace {

using aot::Attempt;
using aot::Task;
using End = Task::End;
using Numbers = std::vector<size_t>;

// What has run so far. Tasks wait on it for each other, so no test depends on a time.
struct Log {
  // `body` runs under the lock, which await() gives up meanwhile.
  Task task(size_t number, uint64_t bytes, const std::function<End(Attempt)>& body) {
    const auto run = [=, this](Attempt attempt) {
      const std::scoped_lock lock(mutex);
      started.push_back(number);
      ++running;
      memory += bytes;
      changed.notify_all();
      const End end = body(attempt);
      --running;
      memory -= bytes;
      ended.push_back(number);
      changed.notify_all();
      return end;
    };
    return {.run = run, .memory = [bytes] { return bytes; }};
  }

  void await(const std::function<bool()>& condition) { changed.wait(mutex, condition); }
  size_t attempts(size_t number) const { return std::ranges::count(started, number); }

  std::mutex mutex;
  std::condition_variable_any changed;
  Numbers started;
  Numbers ended;
  size_t running = 0;
  uint64_t memory = 0;
};

End succeed(Attempt /*attempt*/) { return End::done; }

}  // namespace

TEST_CASE("any tasks run once each, within the limits, and after what they wait for") {
  for (unsigned seed = 0; seed < 100; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const unsigned slots = 1 + random() % 6;
    const uint64_t budget = 1 + random() % 20;
    Log log;
    std::vector<Task> tasks;
    size_t faults = 0;
    for (size_t number = 0, count = random() % 30; number < count; ++number) {
      const auto after =
          number > 0 && random() % 3 == 0 ? std::optional<size_t>(random() % number) : std::nullopt;
      const auto body = [&, after](Attempt attempt) {
        const bool fits = log.running <= slots && (log.running == 1 || log.memory <= budget);
        const bool is_due = !after || std::ranges::count(log.ended, *after) == 1;
        faults += fits && is_due && attempt.lane < slots ? 0 : 1;
        log.mutex.unlock();
        std::this_thread::yield();
        log.mutex.lock();
        return End::done;
      };
      tasks.push_back(log.task(number, 1 + random() % 12, body));
      tasks.back().time = aot::Seconds(random() % 5);
      tasks.back().after = after;
    }
    aot::run_tasks(tasks, {slots, budget});
    CHECK(faults == 0);
    for (size_t number = 0; number < tasks.size(); ++number) CHECK(log.attempts(number) == 1);
  }
}

TEST_CASE("the longest task goes first, and a shared step is as urgent as what waits for it") {
  Log log;
  std::vector<Task> tasks;
  for (const int seconds : {0, 2, 9, 5, 2}) {
    tasks.push_back(log.task(tasks.size(), 1, succeed));
    tasks.back().time = aot::Seconds(seconds);
  }
  tasks[2].after = 0;
  aot::run_tasks(tasks, {1, 10});
  CHECK(log.started == Numbers{0, 2, 3, 1, 4});
}

TEST_CASE("a task that stops the run starts no more") {
  Log log;
  aot::run_tasks({log.task(0, 1, succeed), log.task(1, 1, [](Attempt) { return End::stop; }),
                  log.task(2, 1, succeed)},
                 {1, 10});
  CHECK(log.started == Numbers{0, 1});
}

TEST_CASE("a killed task is tried twice more, and the last time alone") {
  Log log;
  size_t beside_last = SIZE_MAX;
  std::vector<Task> tasks = {log.task(0, 1, [&](Attempt attempt) {
    if (attempt.last) beside_last = log.running - 1;
    return attempt.last ? End::done : End::killed;
  })};
  while (tasks.size() < 40) tasks.push_back(log.task(tasks.size(), 1, succeed));
  aot::run_tasks(tasks, {8, 100});
  CHECK(log.attempts(0) == 3);
  CHECK(beside_last == 0);
}

TEST_CASE("tasks that are killed together halve the limit once, and it recovers") {
  Log log;
  size_t retries = 0;
  size_t late = 0;
  size_t most_at_retry = 0;
  std::vector<Task> tasks;
  tasks.reserve(20);
  for (size_t number = 0; number < 20; ++number) {
    tasks.push_back(log.task(number, 1, [&, number](Attempt) {
      if (number < 8 && log.attempts(number) == 1) {
        log.await([&] { return log.started.size() >= 8; });
        return End::killed;
      }
      // Four retries must run together, and later five tasks, or this never ends.
      if (number < 8) {
        if (++retries <= 4) most_at_retry = std::max(most_at_retry, log.running);
        log.await([&] { return retries >= 4; });
      } else if (number >= 15) {
        ++late;
        log.await([&] { return late == 5; });
      }
      return End::done;
    }));
  }
  aot::run_tasks(tasks, {8, 100});
  CHECK(most_at_retry == 4);
}
