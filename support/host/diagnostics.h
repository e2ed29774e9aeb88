// The one way to tell the user anything but a result. It all goes to standard error, so that
// standard output can be JSON.
#pragma once

#include <functional>
#include <mutex>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

#include "support/error.h"

namespace kb {

enum class Severity { note, warning, error };

// Says each thing once. Safe to call from any thread.
class Diagnostics {
 public:
  using Sink = std::function<void(Severity, const Error&)>;
  static constexpr size_t most_shown = 50;  // of each severity

  // With a `sink`, messages go there and are not printed.
  explicit Diagnostics(Sink sink = {}, bool strict = false);
  Diagnostics(const Diagnostics&) = delete;
  Diagnostics& operator=(const Diagnostics&) = delete;
  ~Diagnostics();

  void set_strict(bool strict) { strict_ = strict; }
  Severity strict_severity() const { return strict_ ? Severity::error : Severity::warning; }

  // These gather what is wrong with the input, so that one run reports it all. Past the cap they
  // only count.
  void report(Severity severity, const Error& message);
  void error(const std::string& place, const std::string& text) {
    report(Severity::error, {place, text});
  }
  void warning(const std::string& place, const std::string& text) {
    report(Severity::warning, {place, text});
  }
  void strict_warning(const std::string& place, const std::string& text) {
    report(strict_severity(), {place, text});
  }

  // Ends a phase: says how much was left unsaid, and throws if an error was gathered.
  void checkpoint();

  // "place: error: cause", as compilers write it, and then the details. It is never held back, and
  // fails no checkpoint.
  void print(Severity severity, const Error& message, const std::string& details = "");
  void note(const std::string& text) { print(Severity::note, Error(text)); }

  // Whole lines as they are, such as another program's output.
  void relay(const std::string& lines);

  // On a terminal, one line stays below all else until the next replaces it.
  bool is_terminal() const { return is_terminal_; }
  void set_status(const std::string& line);

  const std::vector<Error>& errors() const { return errors_shown_; }  // for --json

 private:
  void flush_warnings();
  void write(const std::string& lines) const;

  Sink sink_;
  bool strict_;
  bool is_terminal_;
  std::recursive_mutex mutex_;
  std::unordered_set<std::string> shown_;
  std::vector<Error> errors_shown_;
  std::string status_;
  size_t errors_ = 0;
  size_t warnings_ = 0;
};

}  // namespace kb
