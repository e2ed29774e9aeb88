#include "aot/build/job_runner.h"

#include <unistd.h>

#include <atomic>

#include <fmt/core.h>

#include "aot/job/check.h"
#include "aot/schedule/scheduler.h"
#include "aot/toolchain/instance.h"
#include "aot/toolchain/own_kernel.h"
#include "support/host/files.h"

namespace aot {
namespace {

using End = kb::ProcessResult::End;

// For a job of which nothing is known yet.
constexpr Cost first_guess{std::chrono::seconds(1), uint64_t{1} << 30};

Seconds expected_time(const Miss& miss) {
  return miss.lookup.cost.time > Seconds() ? miss.lookup.cost.time : first_guess.time;
}

Capacity capacity_for(const CompileOptions& options) {
  Capacity capacity{.slots = kb::programs_that_fit(kb::usable_threads(options.jobs)),
                    .memory = options.memory};
  // What a launcher starts does not take this machine's memory.
  if (capacity.memory == 0)
    capacity.memory = options.launcher.empty() ? kb::free_memory() : UINT64_MAX;
  if (options.jobs == 0) capacity.jobserver = kb::Jobserver::join();
  return capacity;
}

JobCode read_code(const Job& job, const JobOutput& output, const Toolchain& toolchain,
                  const JobContext& context) {
  if (!output.process.ok()) throw kb::Error("the command " + output.process.how);
  if (output.code) return *output.code;
  std::optional<std::string> bytes = kb::read_file(context.object());
  if (!bytes) throw kb::Error("the command succeeded, but wrote no object");
  JobCode code = check_object(job, std::move(*bytes));
  code.settings = output.settings;
  if (const auto* recipe = std::get_if<SourceRecipe>(&job.recipe);
      recipe && kernels_named(recipe->instantiate, code.symbols).size() > 1) {
    const std::string meant = resolve_instance(job, code.symbols, toolchain, context);
    std::swap(code.symbols.front(), *std::ranges::find(code.symbols, meant));
  }
  return code;
}

struct JobRunner {
  // Each shared step is followed by its jobs, so that equals run in that order.
  void add_tasks(const std::vector<const Miss*>& misses, std::vector<Task>& tasks) {
    std::vector<const Job*> jobs;
    std::map<const Job*, const Miss*> pending;
    for (const Miss* miss : misses) {
      pending[jobs.emplace_back(miss->job)] = miss;
      progress.expect(expected_time(*miss));
      if (!options.explain) continue;
      diagnostics.relay("explain: " + miss->job->title() + ": " +
                        kb::printable(miss->lookup.reason));
    }
    CachedToolchain& cached = toolchains.of(*jobs.front());
    cached.start_recording(jobs);

    const auto add_job = [&](const Miss& miss, std::optional<size_t> after) {
      tasks.push_back({.run = [this, &miss](Attempt attempt) { return run_job(miss, attempt); },
                       .memory = [this, &miss] { return expected_memory(miss.lookup.cost); },
                       .time = expected_time(miss),
                       .after = after});
    };
    for (const SharedStep& step : cached.toolchain().share_work(jobs)) {
      const size_t task = tasks.size();
      tasks.push_back({.run = [this, step](Attempt attempt) { return run_shared(step, attempt); },
                       .memory = [this] { return expected_memory({}); }});
      for (const Job* job : step.jobs) add_job(*pending.extract(job).mapped(), task);
    }
    for (const auto& [job, miss] : pending) add_job(*miss, std::nullopt);
  }

  uint64_t expected_memory(const Cost& known) const {
    if (known.memory != 0) return known.memory;
    return peak_memory != 0 ? peak_memory.load() : first_guess.memory;
  }

  JobContext new_context() {
    return {runner, options.launcher, store.scratch() + std::to_string(contexts++)};
  }

  Task::End run_shared(const SharedStep& step, Attempt attempt) {
    const Progress::Span span = progress.start(step.name, attempt.lane);
    const kb::ProcessResult result = step.run(new_context());
    progress.end(span);
    if (result.ok()) diagnostics.relay(result.output);
    return result.end == End::killed && !attempt.last ? Task::End::killed : Task::End::done;
  }

  Task::End run_job(const Miss& miss, Attempt attempt) {
    const Job& job = *miss.job;
    Toolchain& toolchain = toolchains.of(job).toolchain();
    const JobContext context = new_context();
    const Progress::Span span = progress.start(job.title(), attempt.lane);
    JobOutput output;
    std::string failure;
    try {
      output = own_kernel.compile(toolchain, job, context);
      if (output.process.end == End::interrupted) return Task::End::stop;
      if (output.process.end == End::killed && !attempt.last) {
        progress.end(span);
        warn(job, "the command " + output.process.how +
                      ", perhaps for lack of memory; trying again with fewer at once");
        return Task::End::killed;
      }
      *miss.result =
          success(job, JobResult::Outcome::compiled, read_code(job, output, toolchain, context));
      keep(miss, output, {progress.since(span), output.process.peak_memory});
      diagnostics.relay(output.process.output);
      if (!output.warning.empty()) warn(job, output.warning);
    } catch (const kb::Error& error) {
      failure = error.what();
    }
    unlink(context.object().c_str());
    toolchain.release(job);
    progress.end_job(span, expected_time(miss), !failure.empty());
    if (failure.empty()) return Task::End::done;

    const std::string details =
        fmt::format("  command: cd {} && {}\n{}", kb::shell_text({options.root}),
                    kb::shell_text(toolchains.command(job)), output.process.output);
    *miss.result = report_failure(job, failure, details, diagnostics);
    return options.keep_going ? Task::End::done : Task::End::stop;
  }

  void keep(const Miss& miss, const JobOutput& output, Cost cost) {
    for (uint64_t peak = peak_memory;
         peak < cost.memory && !peak_memory.compare_exchange_weak(peak, cost.memory);) {
    }
    try {
      miss.result->code =
          toolchains.of(*miss.job).keep(miss.lookup.key, output, cost, miss.result->code);
    } catch (const kb::Error& error) {
      diagnostics.warning("", std::string(error.what()) + ", so not every object is cached");
    }
  }

  void warn(const Job& job, const std::string& text) {
    diagnostics.warning(job.place, job.title() + ": " + text);
  }

  const Toolchains& toolchains;
  const Store& store;
  const CompileOptions& options;
  kb::Diagnostics& diagnostics;
  Progress progress{diagnostics};
  kb::Runner runner{options.root, options.timeout, {fixed_date}};
  OwnKernelCompiler own_kernel{options.root};
  std::atomic<size_t> contexts = 0;
  std::atomic<uint64_t> peak_memory = 0;
};

}  // namespace

std::vector<Progress::Span> run_jobs(const std::vector<Miss>& misses, const Toolchains& toolchains,
                                     const Store& store, const CompileOptions& options,
                                     kb::Diagnostics& diagnostics) {
  if (misses.empty()) return {};
  Capacity capacity = capacity_for(options);
  std::map<Toolchains::Kind, std::vector<const Miss*>> by_toolchain;
  for (const Miss& miss : misses) by_toolchain[Toolchains::kind_of(*miss.job)].push_back(&miss);

  JobRunner runner{toolchains, store, options, diagnostics};
  std::vector<Task> tasks;
  for (const auto& [kind, own] : by_toolchain) runner.add_tasks(own, tasks);
  run_tasks(tasks, std::move(capacity));
  if (!kb::interrupted()) runner.progress.print_slowest();
  return runner.progress.spans();
}

JobResult success(const Job& job, JobResult::Outcome outcome, JobCode code) {
  std::string symbol = choose_symbol(job, code.symbols);
  return {outcome, std::move(code), std::move(symbol)};
}

JobResult report_failure(const Job& job, const std::string& cause, const std::string& details,
                         kb::Diagnostics& diagnostics) {
  diagnostics.print(kb::Severity::error, {job.place, job.title() + ": " + cause},
                    (job.row.empty() ? "" : "  row: " + kb::printable(job.row) + "\n") + details);
  return {.outcome = JobResult::Outcome::failed};
}

}  // namespace aot
