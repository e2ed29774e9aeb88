#include "aot/schedule/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>

#include <fmt/core.h>

#include "support/text.h"

namespace aot {
namespace {

constexpr size_t slowest_shown = 3;

size_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

Progress::Progress()
    : on_terminal_(isatty(STDERR_FILENO) != 0 && kb::environment("TERM") != "dumb") {}

Progress::~Progress() {
  status_.clear();
  show("");
}

void Progress::expect(Seconds estimate) {
  ++jobs_;
  work_ += estimate;
}

Progress::Span Progress::start(std::string name, unsigned lane) {
  const std::scoped_lock lock(mutex_);
  status_ = fmt::format("[{}{}] {}", counter(), time_left(), name);
  show("");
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
  status_ = fmt::format("[{}{}] {}", counter(), time_left(), span.name);
  show(on_terminal_ ? ""
                    : fmt::format("[{}] {}: {}{:.2f} s{}\n", counter(), span.name,
                                  failed ? "failed after " : "", length.count(), time_left()));
}

void Progress::print(const std::string& text) {
  const std::scoped_lock lock(mutex_);
  if (text.empty() || !printed_.insert(std::hash<std::string>()(text)).second) return;
  show(text.ends_with('\n') ? text : text + "\n");
}

void Progress::print_slowest() {
  std::vector<Span> jobs = spans_;
  std::erase_if(jobs, [](const Span& span) { return !span.is_job; });
  if (jobs.size() <= slowest_shown) return;
  std::ranges::sort(jobs, std::greater(), &Span::length);
  jobs.resize(slowest_shown);
  print("slowest jobs:\n" + kb::join(jobs, "", [](const Span& span) {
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

void Progress::show(const std::string& lines) {
  const std::string text =
      on_terminal_ ? "\r\033[K" + lines + status_.substr(0, terminal_width() - 1) : lines;
  std::fwrite(text.data(), 1, text.size(), stderr);
}

}  // namespace aot
