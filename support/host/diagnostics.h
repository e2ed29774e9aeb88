#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <unordered_set>
#include <utility>

#include "support/error.h"

namespace kb {

enum class Severity { warning, error };

// Takes what is wrong with the input, so that one run reports it all. It passes each message on
// once, and only counts those past the cap.
class Diagnostics {
 public:
  using Sink = std::function<void(Severity, const Error&)>;
  static constexpr size_t most_shown = 50;  // of each severity

  explicit Diagnostics(Sink sink, bool strict = false) : sink_(std::move(sink)), strict_(strict) {}

  void report(Severity severity, const Error& message);
  void error(const std::string& place, const std::string& text) {
    report(Severity::error, {place, text});
  }
  void warning(const std::string& place, const std::string& text) {
    report(Severity::warning, {place, text});
  }
  // A warning, unless the run is strict.
  void strict_warning(const std::string& place, const std::string& text) {
    report(strict_severity(), {place, text});
  }
  Severity strict_severity() const { return strict_ ? Severity::error : Severity::warning; }

  // Ends a phase: says how much was left unsaid, and throws if there was an error.
  void checkpoint();

 private:
  Sink sink_;
  bool strict_;
  std::unordered_set<std::string> shown_;
  size_t errors_ = 0;
  size_t warnings_ = 0;
};

}  // namespace kb
