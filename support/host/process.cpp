// Each program gets a session of its own, so that a timeout can end it with all its children, even
// those that make a process group, as timeout(1) and ninja do. That puts it out of reach of the
// terminal's Ctrl-C, and of whoever kills our group. So we pass on the signals that can be caught,
// and a watchdog covers SIGKILL.
#include "support/host/process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <optional>
#include <set>

#include <fmt/core.h>

#include "support/descriptor.h"
#include "support/error.h"
#include "support/host/files.h"
#include "support/host/transcript.h"
#include "support/text.h"

namespace kb {
namespace {

using Clock = std::chrono::steady_clock;
using End = ProcessResult::End;

constexpr std::array ending_signals = {SIGINT, SIGTERM, SIGHUP};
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

// Linux has no call for this.
void signal_session(pid_t session, int number) {
  const Unnoted unnoted;
  kill(-session, number);
  for (const std::string& entry : entries_of("/proc")) {
    const std::optional<pid_t> process = parse_integer<pid_t>(name_of(entry));
    const pid_t group = process && getsid(*process) == session ? getpgid(*process) : session;
    if (group > 1 && group != session) kill(-group, number);
  }
}

// It reads the ID of each session that starts, and its negative when it ends. When the pipe closes,
// as it does however we die, it kills those that are left.
[[noreturn]] void keep_watch(int pipe) {
  const Unnoted unnoted;  // another thread may have held the transcript's lock at the fork
  setsid();
  prctl(PR_SET_NAME, "watchdog");  // so that killing us by name spares it
  dup2(pipe, STDIN_FILENO);
  for (const std::string& entry : entries_of("/proc/self/fd")) {
    if (const int fd = parse_integer<int>(name_of(entry)).value_or(0); fd != 0) close(fd);
  }
  std::set<pid_t> sessions;
  for (pid_t session = 0; read(STDIN_FILENO, &session, sizeof session) == sizeof session;) {
    if (session > 0) sessions.insert(session);
    sessions.erase(-session);
  }
  for (const pid_t session : sessions) signal_session(session, SIGKILL);
  _exit(0);
}

void append_pointers(const Arguments& strings, std::vector<char*>& pointers) {
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
}

std::vector<char*> argv_of(const Arguments& arguments) {
  std::vector<char*> argv;
  append_pointers(arguments, argv);
  argv.push_back(nullptr);
  return argv;
}

bool move_descriptor(int from, int to) {
  return dup2(from, to) == to && fcntl(to, F_SETFD, 0) == 0;
}

void tell_watchdog(int pipe, pid_t news) { send(pipe, &news, sizeof news, MSG_NOSIGNAL); }

// Returns 0 or an errno value. posix_spawn cannot change the folder before glibc 2.29.
int spawn(pid_t& child, const Arguments& arguments, std::vector<char*> environment,
          const std::string& folder, int output, int watchdog) {
  std::string program = arguments[0];
  if (program.find('/') == std::string::npos) program = find_program(program, folder).value_or("");
  const std::vector<char*> argv = argv_of(arguments);
  environment.push_back(nullptr);

  volatile int error = 0;  // the child shares our memory until it runs the program
  // NOLINTNEXTLINE(bugprone-unsafe-functions): fork would copy the page tables of a large build
  const pid_t started = vfork();
  if (started == 0) {
    // We may be killed before we next run, so the child announces itself.
    const pid_t session = setsid();
    if (session > 0) tell_watchdog(watchdog, session);
    if (session > 0 && move_descriptor(output, STDOUT_FILENO) &&
        move_descriptor(output, STDERR_FILENO) &&
        move_descriptor(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO) &&
        chdir(folder.c_str()) == 0) {
      execve(program.c_str(), argv.data(), environment.data());
    }
    error = errno;
    _exit(127);
  }
  if (started < 0) return errno;
  if (error != 0) {
    tell_watchdog(watchdog, -started);
    waitpid(started, nullptr, 0);
  }
  child = started;
  return error;
}

// Waits a little for output, and says whether some came. Closes the pipe at its end.
bool collect(Descriptor& pipe, int milliseconds, size_t max_output, std::string& output) {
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
  if (std::ranges::any_of(word, is_control)) {
    return "$'" + printable(replaced(replaced(word, "\\", "\\\\"), "'", "\\'")) + "'";
  }
  return "'" + join(split(word, "'"), "'\\''") + "'";
}

}  // namespace

std::string shell_text(const Arguments& arguments) { return join(arguments, " ", shell_word); }

Runner::Runner(std::string folder, Seconds timeout, Arguments variables, size_t max_output)
    : folder_(std::move(folder)), timeout_(timeout), max_output_(max_output) {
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

  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw io_error("", "make a pipe");
  const Descriptor reader(ends[0]);
  watchdog_pipe_ = Descriptor(ends[1]);
  watchdog_ = fork();
  if (watchdog_ < 0) throw io_error("", "start a process");
  if (watchdog_ == 0) {
    watchdog_pipe_ = Descriptor();
    keep_watch(reader.get());
  }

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
  watchdog_pipe_ = Descriptor();
  waitpid(watchdog_, nullptr, 0);
  for (size_t i = 0; i < ending_signals.size(); ++i) {
    sigaction(ending_signals[i], &old_handlers_[i], nullptr);
  }
}

ProcessResult Runner::run(const Arguments& arguments, const Arguments& variables) const {
  return run(arguments, variables, false);
}

ProcessResult Runner::run(const Arguments& arguments, const Arguments& variables,
                          const std::atomic<bool>& is_overdue) const {
  spoil_transcript();  // what the process reads is not seen
  if (interrupted()) return {.end = End::interrupted};
  std::vector<char*> environment;
  append_pointers(variables, environment);
  append_pointers(environment_, environment);

  Pipe output;
  pid_t child = 0;
  if (const int error = spawn(child, arguments, std::move(environment), folder_,
                              output.writer.get(), watchdog_pipe_.get())) {
    return {.end = End::failed, .how = fmt::format("could not start: {}", std::strerror(error))};
  }
  output.writer = Descriptor();

  ProcessResult result;
  const Clock::time_point start = Clock::now();
  std::optional<Clock::time_point> told_to_end;
  while (!has_ended(child) && !(told_to_end && Clock::now() > *told_to_end + grace)) {
    collect(output.reader, poll_milliseconds, max_output_, result.output);
    if (!told_to_end && (interrupted() || is_overdue || Clock::now() - start > timeout_)) {
      signal_session(child, SIGTERM);
      told_to_end = Clock::now();
    }
  }
  // The child is not reaped yet, so its ID is still ours.
  if (told_to_end) signal_session(child, SIGKILL);
  kill(-child, SIGKILL);
  tell_watchdog(watchdog_pipe_.get(), -child);
  while (collect(output.reader, 0, max_output_, result.output)) {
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

int run_attached(const Arguments& arguments, bool sends_output_to_errors) {
  signal(SIGCHLD, SIG_DFL);
  sigset_t awaited;
  sigset_t before;
  sigemptyset(&awaited);
  sigaddset(&awaited, SIGCHLD);
  for (const int number : ending_signals) sigaddset(&awaited, number);
  sigprocmask(SIG_BLOCK, &awaited, &before);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (sends_output_to_errors)
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &before);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  const std::vector<char*> argv = argv_of(arguments);
  pid_t child = 0;
  const int error = posix_spawnp(&child, argv[0], &actions, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);

  int status = 0;
  for (siginfo_t sent{}; error == 0 && waitpid(child, &status, WNOHANG) == 0;) {
    // The terminal's Ctrl-C has reached the whole group already.
    if (sigwaitinfo(&awaited, &sent) > 0 && sent.si_signo != SIGCHLD && sent.si_code != SI_KERNEL)
      kill(child, sent.si_signo);
  }
  sigprocmask(SIG_SETMASK, &before, nullptr);
  errno = error;
  if (error != 0) throw io_error(arguments.front(), "run it");
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

void become(const Arguments& arguments) {
  const std::vector<char*> argv = argv_of(arguments);
  execvp(argv[0], argv.data());
  throw io_error(arguments.front(), "run it");
}

bool interrupted() { return caught_signal != 0; }

void resume_interrupt() {
  if (!interrupted()) return;
  signal(caught_signal, SIG_DFL);
  raise(caught_signal);
  std::_Exit(128 + caught_signal);  // the first process of a container is immune to raise()
}

}  // namespace kb
