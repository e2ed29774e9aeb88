#include "aot/hook/summary.h"

#include "aot/build/exports.h"
#include "support/host/amounts.h"

namespace aot {
namespace {

using cc::Event;
using Kind = Event::Kind;
using Outcome = Event::Outcome;

// A unit may be put together more than once, as when it turns out to share a kernel. What counts
// for each of its passes is the most that was done.
std::vector<const Event*> final_passes(const std::vector<Event>& events) {
  std::map<std::pair<std::string, std::string>, const Event*> passes;
  for (const Event& event : events) {
    if (event.kind != Kind::device_pass && event.kind != Kind::host_pass) continue;
    const Event*& known = passes[{event.output, event.pass}];
    if (known == nullptr || event.outcome > known->outcome) known = &event;
  }
  const auto all = std::views::values(passes);
  return {all.begin(), all.end()};
}

void count(const Event& pass, PassCounts& counts) {
  const std::array by_outcome = {&counts.skipped, &counts.cached, &counts.compiled, &counts.failed};
  ++*by_outcome.at(static_cast<size_t>(pass.outcome));
}

std::vector<Progress::Span> spans_of(std::vector<Event> events, Seconds start) {
  std::erase_if(events, [](const Event& event) { return event.start == Seconds(); });
  std::ranges::sort(events, {}, &Event::start);
  std::vector<Seconds> lanes;  // when each is free again
  std::vector<Progress::Span> spans;
  for (const Event& event : events) {
    auto lane = std::ranges::find_if(lanes, [&](Seconds free) { return free <= event.start; });
    if (lane == lanes.end()) lane = lanes.emplace(lane);
    *lane = event.start + event.length;
    spans.push_back({event.title(), static_cast<unsigned>(lane - lanes.begin()),
                     event.start - start, event.length, event.kind != Kind::header});
  }
  return spans;
}

void warn_of_surprises(const std::vector<const Event*>& passes, bool saw_commands,
                       const NamedUnits& units, const HookedBuild& build,
                       kb::Diagnostics& diagnostics) {
  if (passes.empty() && build.unchanged != 0) {
    diagnostics.warning("", "the command compiled nothing through cc: " +
                                kb::counted(build.unchanged, "GPU compile") +
                                " went through unchanged, and --explain says why");
  } else if (passes.empty() && build.status == 0) {
    diagnostics.warning(
        "", std::string("the command compiled nothing through cc: ") +
                (saw_commands ? "it ran compilers, but on no GPU source"
                              : "it was up to date, or ran its compilers past the hooks. A CMake "
                                "folder must be configured under `aiter-aot build`"));
  }
  const auto is_skipped_by_tables = [](const Event* pass) {
    return pass->reason == cc::only_for_others;
  };
  if (!units.ops_without_arch.empty() && std::ranges::any_of(passes, is_skipped_by_tables)) {
    diagnostics.warning("", "units were skipped, though the tables of " +
                                kb::join(units.ops_without_arch, ", ") +
                                " name no arch. If the library picks kernels by shape alone, it "
                                "will launch skipped ones: build it with no manifest or preset");
  }
}

}  // namespace

void summarize(const std::vector<Event>& events, Seconds start, const NamedUnits& units,
               const CompileOptions& options, HookedBuild& build, kb::Diagnostics& diagnostics) {
  const std::vector<const Event*> passes = final_passes(events);
  for (const Event* pass : passes) {
    count(*pass, pass->kind == Kind::host_pass ? build.host : build.device);
    if (options.explain) diagnostics.relay(pass->explanation());
  }
  for (const Event& event : events) {
    build.headers += event.kind == Kind::header && event.outcome == Outcome::compiled ? 1 : 0;
    build.unchanged += event.kind == Kind::unchanged ? 1 : 0;
    build.shortcuts.checked += event.kind == Kind::check ? 1 : 0;
    if (options.explain && (event.kind == Kind::unchanged || event.kind == Kind::header))
      diagnostics.relay(event.explanation());
    if (event.kind == Kind::warning) diagnostics.warning("", event.reason);
    if (event.kind == Kind::check && event.outcome == Outcome::failed) {
      ++build.shortcuts.differing;
      diagnostics.print(kb::Severity::error, {event.source, event.reason});
    }
  }
  warn_of_surprises(passes, !events.empty(), units, build, diagnostics);
  if (!options.trace.empty()) write_trace(options.trace, spans_of(events, start));
}

}  // namespace aot
