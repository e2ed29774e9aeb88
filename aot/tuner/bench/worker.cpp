#include "aot/tuner/bench/worker.h"

#include <fcntl.h>
#include <poll.h>

#include <fmt/core.h>

#include "aot/toolchain/generator.h"
#include "support/host/atomic_file.h"

namespace aot {
namespace {

using End = kb::ProcessResult::End;
using Clock = std::chrono::steady_clock;

constexpr kb::Seconds no_limit = std::chrono::years(100);
constexpr kb::Seconds start_limit = std::chrono::minutes(10);
constexpr kb::Seconds exit_limit = std::chrono::seconds(5);
constexpr size_t max_output = 64 << 20;
constexpr size_t kept_output = 2000;
constexpr int poll_milliseconds = 10;

}  // namespace

Answer failure_of(const kb::ProcessResult& result, kb::Seconds limit) {
  if (kb::interrupted()) throw kb::Error("interrupted");
  Answer answer = {Outcome::failed, "it " + (result.ok() ? "ended with no answer" : result.how)};
  if (result.how.starts_with("was killed")) answer.outcome = Outcome::crashed;
  if (result.end == End::timed_out) {
    answer = {Outcome::timed_out, fmt::format("it took more than {:g} s", limit.count())};
  }
  std::string_view output = kb::trim(result.output);
  output.remove_prefix(output.size() - std::min(output.size(), kept_output));
  if (!output.empty()) answer.text.append("\n").append(output);
  return answer;
}

Worker::Worker(kb::Arguments command, const std::string& folder, std::string greeting,
               std::string place)
    : command_(std::move(command)),
      greeting_(std::move(greeting)),
      place_(std::move(place)),
      runner_(folder, no_limit, {no_bytecode}, max_output) {
  command_.push_back(kb::real_path(shared_.path()));
}

Worker::~Worker() {
  if (!is_running()) return;
  requests_ = kb::Descriptor();
  has_ended(exit_limit);
  end();
}

// It is open both ways, so that neither opening nor writing waits for a worker that has died.
kb::Descriptor Worker::new_fifo(const char* name) const {
  const std::string path = shared_.path() + name;
  unlink(path.c_str());
  kb::Descriptor fifo(mkfifo(path.c_str(), 0600) == 0 ? open(path.c_str(), O_RDWR | O_CLOEXEC)
                                                      : -1);
  if (!fifo) throw kb::io_error(path, "make a FIFO");
  return fifo;
}

std::string Worker::start() {
  requests_ = new_fifo(request_fifo);
  answers_ = new_fifo(answer_fifo);
  is_overdue_ = false;
  process_ =
      std::async(std::launch::async, [this] { return runner_.run(command_, {}, is_overdue_); });
  const Answer answer = ask(greeting_, start_limit);
  if (answer.ok()) return answer.text;
  throw kb::Error(place_, fmt::format("no trial can run in {}: {}", kb::quote(command_.front()),
                                      kb::replaced(answer.text, "\n", "\n  ")));
}

bool Worker::has_ended(kb::Seconds wait) const {
  return process_.wait_for(wait) == std::future_status::ready;
}

kb::ProcessResult Worker::end() {
  is_overdue_ = true;
  return process_.get();
}

Answer Worker::ask(kb::Bytes request, kb::Seconds limit) {
  if (!is_running()) start();
  kb::write_file(shared_.path() + request_file, request, kb::AtomicFile::Durability::unsynced);
  char byte = 0;
  if (write(requests_.get(), &byte, 1) != 1) throw kb::io_error(shared_.path(), "write to a FIFO");

  const Clock::time_point start = Clock::now();
  pollfd wanted = {.fd = answers_.get(), .events = POLLIN};
  while (poll(&wanted, 1, poll_milliseconds) != 1 || read(wanted.fd, &byte, 1) != 1) {
    if (has_ended() || Clock::now() - start > limit) return failure_of(end(), limit);
  }
  const std::string text = kb::read_file(shared_.path() + answer_file).value_or("");
  const size_t line_end = text.find('\n');
  Answer answer = {outcome_named(text.substr(0, line_end)).value_or(Outcome::failed),
                   text.substr(line_end + 1)};
  if (!answer.ok()) end();
  // What an interrupt broke is no fault of the candidate.
  if (kb::interrupted()) throw kb::Error("interrupted");
  return answer;
}

}  // namespace aot
