// A launcher's own output must be the compiler's, and a build system may hide it anyway. So under
// `build`, each launcher appends what it did to one file, which `build` reads at the end.
#pragma once

#include <string>
#include <vector>

#include "aot/cc/run/settings.h"
#include "support/host/diagnostics.h"

namespace aot::cc {

struct Event {
  enum class Kind {
    device_pass,
    host_pass,
    header,     // was precompiled, or was not
    unchanged,  // a command for a GPU went through
    other,      // any other command did
    check,      // against the plain command
    warning,
  };
  enum class Outcome { skipped, cached, compiled, failed };

  Kind kind;
  Outcome outcome = Outcome::compiled;
  std::string pass;     // its arch, or "host"
  std::string reason;   // why it ran or did not, or the warning
  kb::Seconds start{};  // by the steady clock, which processes share
  kb::Seconds length{};
  std::string source;
  std::string output;

  std::string title() const;        // "gemm.hip for gfx942"
  std::string explanation() const;  // a line for --explain; may be empty
};

constexpr const char* only_for_others = "the tables name it only for other arches";

kb::Seconds steady_time();

// Safe to call from any thread.
class Journal {
 public:
  Journal(const Settings& settings, kb::Diagnostics& diagnostics)
      : settings_(settings), diagnostics_(diagnostics) {}

  void set_unit(std::string source, std::string output);
  void add(Event event) const;
  void warn(const std::string& text) const { add({.kind = Event::Kind::warning, .reason = text}); }

  // Whether this command is among those that are to be checked.
  bool takes_check() const;

  static std::vector<Event> read(const Settings& settings);

 private:
  const Settings& settings_;
  kb::Diagnostics& diagnostics_;
  std::string source_;
  std::string output_;
};

}  // namespace aot::cc
