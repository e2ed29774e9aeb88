#include "aot/cc/run/journal.h"

#include <fcntl.h>

#include "aot/cache/fields.h"
#include "support/host/files.h"

namespace aot::cc {
namespace {

using std::chrono::microseconds;

// Returns the file's size. One write to the end of a file is never mixed with another.
off_t append(const std::string& path, kb::Bytes bytes) {
  const kb::Descriptor file(open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666));
  const bool is_written = write(file.get(), std::to_address(bytes.begin()), bytes.size()) > 0;
  return is_written ? lseek(file.get(), 0, SEEK_CUR) : 0;
}

uint64_t ticks(kb::Seconds time) { return std::chrono::duration_cast<microseconds>(time).count(); }

}  // namespace

std::string Event::title() const {
  const std::string what = kind == Kind::header ? "the headers of " + source : source;
  return kb::printable(pass.empty() ? what : what + " for " + (pass == "host" ? "the host" : pass));
}

std::string Event::explanation() const {
  if (reason.empty() || kind == Kind::warning || kind == Kind::check) return "";
  const char* const lead = kind == Kind::unchanged       ? "goes through unchanged: "
                           : kind == Kind::header        ? "not precompiled: "
                           : outcome == Outcome::skipped ? "skipped: "
                                                         : "";
  return "explain: " + title() + ": " + lead + kb::printable(reason);
}

kb::Seconds steady_time() { return std::chrono::steady_clock::now().time_since_epoch(); }

void Journal::set_unit(std::string source, std::string output) {
  source_ = std::move(source);
  output_ = std::move(output);
}

void Journal::add(Event event) const {
  event.source = source_;
  if (!settings_.build_folder.empty()) {
    const Fields fields(static_cast<uint64_t>(event.kind), static_cast<uint64_t>(event.outcome),
                        event.pass, event.reason, ticks(event.start), ticks(event.length), source_,
                        output_);
    append(settings_.build_folder + "/journal", fields.bytes());
  } else if (event.kind == Event::Kind::warning) {
    diagnostics_.warning("", event.reason);
  } else if (event.kind == Event::Kind::check && event.outcome == Event::Outcome::failed) {
    diagnostics_.print(kb::Severity::error, {source_, event.reason});
  }
  if (settings_.explain) diagnostics_.relay(event.explanation());
}

bool Journal::takes_check() const {
  if (settings_.checked_commands == 0 || settings_.build_folder.empty())
    return settings_.checked_commands != 0;
  return static_cast<size_t>(append(settings_.build_folder + "/checks", ".")) <=
         settings_.checked_commands;
}

std::vector<Event> Journal::read(const Settings& settings) {
  const std::string bytes = kb::read_file(settings.build_folder + "/journal").value_or("");
  std::vector<Event> events;
  for (FieldReader fields(bytes); !fields.at_end();) {
    events.push_back(
        {static_cast<Event::Kind>(fields.number()), static_cast<Event::Outcome>(fields.number()),
         std::string(fields.text()), std::string(fields.text()), microseconds(fields.number()),
         microseconds(fields.number()), std::string(fields.text()), std::string(fields.text())});
  }
  return events;
}

}  // namespace aot::cc
