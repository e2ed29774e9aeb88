#include "aot/schedule/progress.h"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "support/text.h"

namespace aot {
namespace {

constexpr size_t slowest_shown = 3;

}  // namespace

void Progress::expect(Seconds estimate) {
  ++jobs_;
  work_ += estimate;
}

Progress::Span Progress::start(std::string name, unsigned lane) {
  const std::scoped_lock lock(mutex_);
  diagnostics_.set_status(fmt::format("[{}{}] {}", counter(), time_left(), name));
  return {.name = std::move(name), .lane = lane, .start = now()};
}

void Progress::end(Span span) {
  const std::scoped_lock lock(mutex_);
  span.length = since(span);
  spans_.push_back(std::move(span));
}

void Progress::end_job(Span span, Seconds estimate, bool failed) {
  span.is_job = true;
  const Seconds length = since(span);
  end(span);
  const std::scoped_lock lock(mutex_);
  ++jobs_done_;
  work_done_ += estimate;
  diagnostics_.set_status(fmt::format("[{}{}] {}", counter(), time_left(), span.name));
  if (diagnostics_.is_terminal()) return;
  diagnostics_.relay(fmt::format("[{}] {}: {}{:.2f} s{}", counter(), span.name,
                                 failed ? "failed after " : "", length.count(), time_left()));
}

void Progress::print_slowest() {
  std::vector<Span> jobs = spans_;
  std::erase_if(jobs, [](const Span& span) { return !span.is_job; });
  if (jobs.size() <= slowest_shown) return;
  std::ranges::sort(jobs, std::greater(), &Span::length);
  jobs.resize(slowest_shown);
  diagnostics_.relay("slowest jobs:\n" + kb::join(jobs, "", [](const Span& span) {
                       return fmt::format("{:8.2f} s  {}\n", span.length.count(), span.name);
                     }));
}

std::string Progress::counter() const { return fmt::format("{}/{}", jobs_done_, jobs_); }

// Estimates only weigh the jobs against each other. The pace is that of this build so far.
std::string Progress::time_left() const {
  if (jobs_done_ == jobs_ || work_done_ <= Seconds::zero()) return "";
  const long left = std::lround(std::ceil(now().count() * ((work_ - work_done_) / work_done_)));
  return fmt::format(", ETA {}:{:02}", left / 60, left % 60);
}

}  // namespace aot
