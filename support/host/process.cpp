// Each program gets a process group of its own, so that a timeout can end it with all its children.
// That puts it out of reach of the terminal's Ctrl-C, and of whoever kills our group. So we pass on
// the signals that can be caught, and a lifeline (see below) covers SIGKILL.
#include "support/host/process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <optional>

#include <fmt/core.h>

#include "support/descriptor.h"
#include "support/error.h"
#include "support/text.h"

namespace kb {
namespace {

using Clock = std::chrono::steady_clock;
using End = ProcessResult::End;

constexpr std::array ending_signals = {SIGINT, SIGTERM, SIGHUP};
constexpr size_t max_output = 256 << 10;
constexpr int poll_milliseconds = 50;
// After SIGTERM, for clang to remove its temporary files and for srun to cancel its job.
constexpr auto grace = std::chrono::seconds(2);

std::atomic<int> caught_signal = 0;

struct Pipe {
  Pipe() {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) throw io_error("", "make a pipe");
    reader = Descriptor(ends[0]);
    writer = Descriptor(ends[1]);
  }
  Descriptor reader;
  Descriptor writer;
};

// The child holds the reading end of a pipe that only we can write to. When our end closes, as it
// does however we die, the kernel sends SIGKILL to the child's group.
void tie_lifeline(const Pipe& lifeline, pid_t group) {
  fcntl(lifeline.reader.get(), F_SETOWN, -group);
  fcntl(lifeline.reader.get(), F_SETSIG, SIGKILL);
  fcntl(lifeline.reader.get(), F_SETFL, O_ASYNC);
}

void append_pointers(const Arguments& strings, std::vector<char*>& pointers) {
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
}

// Returns 0 or an errno value.
int spawn(pid_t& child, const Arguments& arguments, std::vector<char*> environment,
          const std::string& folder, int output, int lifeline) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
  posix_spawn_file_actions_adddup2(&actions, lifeline, lifeline);  // keeps it open across exec
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addchdir_np(&actions, folder.c_str());
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);

  std::vector<char*> argv;
  append_pointers(arguments, argv);
  argv.push_back(nullptr);
  environment.push_back(nullptr);
  const int error =
      posix_spawnp(&child, argv[0], &actions, &attributes, argv.data(), environment.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

// Waits a little for output, and says whether some came. Closes the pipe at its end.
bool collect(Descriptor& pipe, int milliseconds, std::string& output) {
  pollfd wanted{.fd = pipe.get(), .events = POLLIN};
  if (poll(&wanted, 1, pipe ? milliseconds : std::min(milliseconds, 1)) <= 0) return false;
  std::array<char, 16384> buffer;
  const ssize_t count = read(pipe.get(), buffer.data(), buffer.size());
  if (count == 0) pipe = Descriptor();
  if (count <= 0 || output.size() >= max_output) return false;
  output.append(buffer.data(), count);
  if (output.size() >= max_output) output += "\n(the rest of the output is left out)\n";
  return true;
}

bool has_ended(pid_t child) {
  siginfo_t info{};
  return waitid(P_PID, child, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

void describe_end(int status, ProcessResult& result) {
  if (WIFSIGNALED(status)) {
    const int number = WTERMSIG(status);
    result.end = number == SIGKILL || number == SIGTERM ? End::killed : End::failed;
    result.how = fmt::format("was killed by signal {} ({})", number, strsignal(number));
  } else if (WEXITSTATUS(status) != 0) {
    // A shell and clang's driver each have their way to say that a child of theirs was killed.
    const bool killed = WEXITSTATUS(status) == 128 + SIGKILL ||
                        result.output.find("execute command: Killed") != std::string::npos;
    result.end = killed ? End::killed : End::failed;
    result.how = fmt::format("exited with status {}", WEXITSTATUS(status));
  }
}

std::string shell_word(const std::string& word) {
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::strchr("_-+=/.,:@%", c) != nullptr;
  };
  if (!word.empty() && std::ranges::all_of(word, plain)) return word;
  return "'" + join(split(word, "'"), "'\\''") + "'";
}

}  // namespace

std::string shell_text(const Arguments& arguments) { return join(arguments, " ", shell_word); }

Runner::Runner(std::string folder, Seconds timeout, Arguments variables)
    : folder_(std::move(folder)), timeout_(timeout) {
  variables.push_back("PWD=" + folder_);
  environment_ = variables;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::string_view text = *variable;
    const auto replaces_it = [&](std::string_view own) {
      return text.starts_with(own.substr(0, own.find('=') + 1));
    };
    if (std::ranges::none_of(variables, replaces_it)) environment_.emplace_back(text);
  }
  signal(SIGCHLD, SIG_DFL);  // if it were ignored, exit statuses would be lost

  struct sigaction handler{};
  handler.sa_handler = [](int number) { caught_signal = number; };
  handler.sa_flags = SA_RESTART;
  for (size_t i = 0; i < ending_signals.size(); ++i) {
    sigaction(ending_signals[i], &handler, &old_handlers_[i]);
    const bool under_nohup = ending_signals[i] == SIGHUP && old_handlers_[i].sa_handler == SIG_IGN;
    if (under_nohup) signal(SIGHUP, SIG_IGN);
  }
}

Runner::~Runner() {
  for (size_t i = 0; i < ending_signals.size(); ++i) {
    sigaction(ending_signals[i], &old_handlers_[i], nullptr);
  }
}

ProcessResult Runner::run(const Arguments& arguments, const Arguments& variables) const {
  if (interrupted()) return {.end = End::interrupted};
  std::vector<char*> environment;
  append_pointers(variables, environment);
  append_pointers(environment_, environment);

  Pipe output;
  const Pipe lifeline;
  pid_t child = 0;
  if (const int error = spawn(child, arguments, std::move(environment), folder_,
                              output.writer.get(), lifeline.reader.get())) {
    return {.end = End::failed, .how = fmt::format("could not start: {}", std::strerror(error))};
  }
  tie_lifeline(lifeline, child);
  output.writer = Descriptor();

  ProcessResult result;
  const Clock::time_point start = Clock::now();
  std::optional<Clock::time_point> told_to_end;
  while (!has_ended(child) && !(told_to_end && Clock::now() > *told_to_end + grace)) {
    collect(output.reader, poll_milliseconds, result.output);
    if (!told_to_end && (interrupted() || Clock::now() - start > timeout_)) {
      kill(-child, SIGTERM);
      told_to_end = Clock::now();
    }
  }
  kill(-child, SIGKILL);  // the child is not reaped yet, so the group's ID is still ours
  while (collect(output.reader, 0, result.output)) {
  }
  int status = 0;
  rusage usage{};
  wait4(child, &status, 0, &usage);
  result.peak_memory = static_cast<uint64_t>(usage.ru_maxrss) << 10;

  if (!told_to_end) {
    describe_end(status, result);
  } else {
    result.end = interrupted() ? End::interrupted : End::timed_out;
    result.how = fmt::format("timed out after {:g} s (see --timeout)", timeout_.count());
  }
  return result;
}

bool interrupted() { return caught_signal != 0; }

void resume_interrupt() {
  if (!interrupted()) return;
  signal(caught_signal, SIG_DFL);
  raise(caught_signal);
  std::_Exit(128 + caught_signal);  // the first process of a container is immune to raise()
}

}  // namespace kb
