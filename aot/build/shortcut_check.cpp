#include "aot/build/shortcut_check.h"

#include <fmt/core.h>

#include "support/host/amounts.h"

namespace aot {
namespace {

bool is_same(const JobCode& a, const JobCode& b) {
  const auto digest = [](const CodeObject& object) { return object.data.digest; };
  return a.settings == b.settings && std::ranges::equal(a.objects, b.objects, {}, digest, digest);
}

}  // namespace

ShortcutCheck check_shortcuts(std::span<const Job> jobs, std::span<const JobResult> results,
                              CompileOptions options, kb::Diagnostics& diagnostics) {
  std::vector<size_t> built;
  for (size_t i = 0; i < jobs.size(); ++i) {
    if (results[i].has_code()) built.push_back(i);
  }
  std::vector<size_t> sample(std::min(options.checked_jobs, built.size()));
  if (sample.empty()) return {};
  std::vector<Job> again;
  for (size_t& job : sample) {
    job = built[again.size() * built.size() / sample.size()];
    again.push_back(jobs[job]);
  }
  diagnostics.note("compiling " + kb::counted(again.size(), "job") +
                   " again, by the plain command");
  options.toolchain.use_pch = options.reuses_objects = options.explain = false;
  options.keep_going = true;
  options.trace = options.compile_commands = "";
  const CompileReport plain = compile_jobs(again, options, diagnostics);

  ShortcutCheck check = {.checked = again.size()};
  for (size_t i = 0; i < again.size(); ++i) {
    const JobResult& first = results[sample[i]];
    if (is_same(first.code, plain.results[i].code)) continue;
    ++check.differing;
    const bool was_cached = first.outcome == JobResult::Outcome::cached;
    diagnostics.print(
        kb::Severity::error,
        {again[i].place,
         fmt::format("{}: the object {} differs from that of the plain command", again[i].title(),
                     was_cached ? "in the cache" : "of this build")});
  }
  return check;
}

}  // namespace aot
