#include "support/host/diagnostics.h"

#include <algorithm>

#include <fmt/core.h>

namespace kb {

void Diagnostics::report(Severity severity, const Error& message) {
  if (shown_.contains(message.what())) return;
  if (++(severity == Severity::error ? errors_ : warnings_) > most_shown) return;
  shown_.emplace(message.what());
  sink_(severity, message);
}

void Diagnostics::checkpoint() {
  if (warnings_ > most_shown) {
    sink_(Severity::warning,
          Error(fmt::format("{} more warnings are not shown", warnings_ - most_shown)));
    warnings_ = most_shown;
  }
  if (errors_ == 0) return;
  throw Error(fmt::format(
      "stopped after {} error{}{}", errors_, errors_ == 1 ? "" : "s",
      errors_ > most_shown ? fmt::format(", of which the first {} are shown", most_shown) : ""));
}

}  // namespace kb
