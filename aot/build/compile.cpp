#include "aot/build/compile.h"

#include "aot/build/exports.h"
#include "aot/build/job_runner.h"
#include "aot/cache/folder.h"
#include "support/host/amounts.h"
#include "support/host/limits.h"
#include "support/host/parallel.h"
#include "support/host/transcript.h"

namespace aot {
namespace {

using Outcome = JobResult::Outcome;

constexpr size_t lookups_per_batch = 256;

void omit_warm_ups(std::span<const Job> jobs, std::span<JobResult> results,
                   const Toolchains& toolchains, const CompileOptions& options,
                   kb::Diagnostics& diagnostics) {
  std::map<std::string, size_t> reasons;
  for (size_t i = 0; i < jobs.size(); ++i) {
    if (!jobs[i].is_warm_up()) continue;
    const std::string reason = options.runs_warm_ups
                                   ? toolchains.of(jobs[i]).toolchain().reason_to_omit(jobs[i])
                                   : "--no-jit is given";
    if (reason.empty()) continue;
    results[i].outcome = Outcome::omitted;
    ++reasons[reason];
  }
  for (const auto& [reason, count] : reasons)
    diagnostics.note("leaving out " + kb::counted(count, "warm-up job") + ", since " + reason);
}

// Fills in the result of each job that the cache has or that cannot run, and returns the others.
std::vector<Miss> look_up(std::span<const Job> jobs, std::span<JobResult> results,
                          const Toolchains& toolchains, const CompileOptions& options,
                          kb::Diagnostics& diagnostics) {
  std::vector<std::vector<Miss>> batches((jobs.size() + lookups_per_batch - 1) / lookups_per_batch);
  kb::parallel_for(batches.size(), kb::usable_threads(options.jobs), [&](size_t batch) {
    const size_t end = std::min(jobs.size(), (batch + 1) * lookups_per_batch);
    for (size_t i = batch * lookups_per_batch; i < end; ++i) {
      if (results[i].outcome == Outcome::omitted) continue;
      try {
        auto lookup = toolchains.of(jobs[i]).find(jobs[i], options.toolchain.use_pch);
        if (lookup.code && options.reuses_objects) {
          results[i] = success(jobs[i], Outcome::cached, std::move(*lookup.code));
        } else {
          batches[batch].push_back({&jobs[i], &results[i], std::move(lookup)});
        }
      } catch (const kb::Error& error) {
        results[i] = report_failure(jobs[i], error.what(), "", diagnostics);
      }
    }
  });
  std::vector<Miss> misses;
  for (std::vector<Miss>& batch : batches) std::ranges::move(batch, std::back_inserter(misses));
  return misses;
}

void note_unseen_inputs(std::span<const Job> jobs, std::span<const JobResult> results,
                        kb::Diagnostics& diagnostics) {
  for (size_t i = 0; i < jobs.size(); ++i) {
    const auto* const recipe = std::get_if<CommandRecipe>(&jobs[i].recipe);
    if (!recipe || recipe->is_warm_up || !recipe->inputs.empty() ||
        results[i].outcome != Outcome::cached)
      continue;
    return diagnostics.note(jobs[i].title() +
                            " is from the cache; if its command reads more than "
                            "the files that it names, list the others in the provider's `inputs`");
  }
}

std::shared_ptr<Store> open_cache(const CompileOptions& options, kb::Diagnostics& diagnostics) {
  auto store = std::make_shared<Store>(cache_folder(options.cache_dir, diagnostics));
  if (const auto settings = RemoteSettings::from_environment()) {
    store->share_through({*settings, store->scratch() + "remote-",
                          [&](const std::string& text) { diagnostics.warning("", text); }});
  }
  return store;
}

CompileReport look_up_and_run(std::span<const Job> jobs, CompileOptions options,
                              kb::Diagnostics& diagnostics) {
  options.root = std::filesystem::canonical(options.root.empty() ? "." : options.root);
  CompileReport report = {std::vector<JobResult>(jobs.size()), open_cache(options, diagnostics)};
  const Anchors project = {options.root, {options.generated.begin(), options.generated.end()}};
  const Toolchains toolchains(jobs, options.toolchain, project, *report.cache, diagnostics);
  omit_warm_ups(jobs, report.results, toolchains, options, diagnostics);
  std::vector<Miss> misses = look_up(jobs, report.results, toolchains, options, diagnostics);
  if (!options.keep_going && report.count(Outcome::failed) > 0) misses.clear();
  if (!misses.empty()) kb::spoil_transcript();  // the next build will have less to do
  const auto spans = run_jobs(misses, toolchains, *report.cache, options, diagnostics);
  note_unseen_inputs(jobs, report.results, diagnostics);
  report.inputs = toolchains.input_paths();
  for (const Job& job : jobs)
    report.hip_versions.insert(toolchains.of(job).toolchain().hip_version(job));
  report.hip_versions.erase("");
  kb::guard_outputs(options.outputs(), report.inputs);
  if (!options.compile_commands.empty()) {
    write_compile_commands(options.compile_commands, options.root, jobs, toolchains);
  }
  if (!options.trace.empty()) write_trace(options.trace, spans);
  return report;
}

}  // namespace

CompileReport compile_jobs(std::span<const Job> jobs, const CompileOptions& options,
                           kb::Diagnostics& diagnostics) {
  if (jobs.empty() && options.trace.empty() && options.compile_commands.empty()) return {};
  CompileReport report = look_up_and_run(jobs, options, diagnostics);
  if (kb::interrupted()) {
    report = {};  // removes the scratch files
    kb::resume_interrupt();
  }
  return report;
}

}  // namespace aot
