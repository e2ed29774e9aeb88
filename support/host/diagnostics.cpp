#include "support/host/diagnostics.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <utility>

#include <fmt/core.h>

#include "support/host/transcript.h"
#include "support/text.h"

namespace kb {
namespace {

size_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

// A message may go on in indented lines. Any other control character came from outside, and could
// drive the terminal or forge a message.
std::string escaped(std::string_view text) {
  std::string lines;
  for (size_t end = 0; (end = text.find("\n ")) != std::string_view::npos;
       text.remove_prefix(end + 1)) {
    lines += printable(text.substr(0, end)) + "\n";
  }
  return lines + printable(text);
}

std::string line_of(Severity severity, const Error& message) {
  constexpr std::array names = {"note", "warning", "error"};
  return fmt::format("{}: {}: {}\n",
                     message.place().empty() ? "aiter-aot" : printable(message.place()),
                     names.at(static_cast<size_t>(severity)), escaped(message.cause()));
}

}  // namespace

Diagnostics::Diagnostics(Sink sink, bool strict)
    : sink_(std::move(sink)),
      strict_(strict),
      is_terminal_(isatty(STDERR_FILENO) != 0 && environment("TERM") != "dumb") {}

Diagnostics::~Diagnostics() {
  if (!sink_) flush_warnings();
}

void Diagnostics::report(Severity severity, const Error& message) {
  const std::scoped_lock lock(mutex_);
  if (shown_.contains(line_of(severity, message))) return;
  if (++(severity == Severity::error ? errors_ : warnings_) <= most_shown) print(severity, message);
}

void Diagnostics::flush_warnings() {
  const size_t count = std::exchange(warnings_, 0);
  if (count <= most_shown) return;
  print(Severity::warning,
        Error(fmt::format("{} more warnings are not shown", count - most_shown)));
}

void Diagnostics::checkpoint() {
  const std::scoped_lock lock(mutex_);
  flush_warnings();
  if (errors_ == 0) return;
  throw Error(fmt::format(
      "stopped after {} error{}{}", errors_, errors_ == 1 ? "" : "s",
      errors_ > most_shown ? fmt::format(", of which the first {} are shown", most_shown) : ""));
}

void Diagnostics::print(Severity severity, const Error& message, const std::string& details) {
  const std::scoped_lock lock(mutex_);
  std::string text = line_of(severity, message) + details;
  if (!text.ends_with('\n')) text += '\n';
  if (!shown_.insert(text).second) return;
  if (severity == Severity::error) errors_shown_.push_back(message);
  sink_ ? sink_(severity, message) : write(text);
}

void Diagnostics::relay(const std::string& lines) {
  const std::scoped_lock lock(mutex_);
  if (lines.empty() || !shown_.insert(lines).second) return;
  write(lines.ends_with('\n') ? lines : lines + "\n");
}

void Diagnostics::set_status(const std::string& line) {
  const std::scoped_lock lock(mutex_);
  if (!is_terminal_ || line == status_) return;
  if (line.empty()) std::fputs("\r\033[K", stderr);
  status_ = printable(line);
  write("");
}

// A message that cannot be written must not fail the work that it is about.
void Diagnostics::write(const std::string& lines) const {
  note_message(lines);
  const std::string text =
      status_.empty() ? lines : "\r\033[K" + lines + status_.substr(0, terminal_width() - 1);
  std::fwrite(text.data(), 1, text.size(), stderr);
}

}  // namespace kb
