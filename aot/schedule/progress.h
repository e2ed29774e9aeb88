#pragma once

#include <chrono>
#include <mutex>
#include <string>
#include <vector>

#include "support/host/diagnostics.h"
#include "support/host/process.h"

namespace aot {

using kb::Seconds;

// Tells the user what runs, on standard error: one redrawn line on a terminal, and a line for each
// job in a log. Safe to call from any thread.
class Progress {
 public:
  struct Span {
    std::string name;
    unsigned lane = 0;
    Seconds start{};
    Seconds length{};
    bool is_job = false;
  };

  explicit Progress(kb::Diagnostics& diagnostics) : diagnostics_(diagnostics) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { diagnostics_.set_status(""); }

  void expect(Seconds estimate);  // once for each job, before any starts
  Span start(std::string name, unsigned lane);

  Seconds since(const Span& span) const { return now() - span.start; }

  // end_job() counts the span as one of the expected jobs.
  void end(Span span);
  void end_job(Span span, Seconds estimate, bool failed);

  void print_slowest();
  const std::vector<Span>& spans() const { return spans_; }

 private:
  Seconds now() const { return std::chrono::steady_clock::now() - origin_; }
  std::string counter() const;
  std::string time_left() const;

  const std::chrono::steady_clock::time_point origin_ = std::chrono::steady_clock::now();
  kb::Diagnostics& diagnostics_;
  std::mutex mutex_;
  size_t jobs_ = 0;
  size_t jobs_done_ = 0;
  Seconds work_{};
  Seconds work_done_{};
  std::vector<Span> spans_;
};

}  // namespace aot
