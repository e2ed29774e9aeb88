#include "aot/build/compile.h"

#include <unistd.h>

#include <atomic>
#include <set>

#include <fmt/core.h>

#include "aot/build/exports.h"
#include "aot/cache/command_cache.h"
#include "aot/job/check.h"
#include "aot/messages.h"
#include "aot/schedule/progress.h"
#include "aot/schedule/scheduler.h"
#include "aot/toolchain/instance.h"
#include "aot/toolchain/own_kernel.h"
#include "support/host/files.h"
#include "support/host/parallel.h"
#include "support/host/usage_error.h"

namespace aot {
namespace {

using Outcome = JobResult::Outcome;

// For a job of which nothing is known yet.
constexpr Cost first_guess{std::chrono::seconds(1), uint64_t{1} << 30};
constexpr size_t lookups_per_batch = 256;

// A toolchain, with the cache of what it makes.
struct CachedToolchain {
  std::unique_ptr<Toolchain> toolchain;
  std::optional<ObjectCache> cache;
};

// A job that has to run.
struct Miss {
  size_t job = 0;
  CommandKey key;
  std::string reason;
  Cost cost;

  Seconds expected_time() const { return cost.time > Seconds() ? cost.time : first_guess.time; }
};

std::string title_of(const Job& job) { return job.label + " for " + job.arch; }

std::vector<std::string> input_folders(const std::vector<const Job*>& jobs) {
  std::set<std::string> folders;
  for (const Job* job : jobs) {
    if (const auto* const recipe = std::get_if<SourceRecipe>(&job->recipe)) {
      folders.emplace(kb::folder_of(recipe->source));
      for (const std::string& flag : recipe->flags) {
        if (flag.starts_with("-I")) folders.insert(flag.substr(2));
      }
      folders.insert(recipe->include_dirs.begin(), recipe->include_dirs.end());
    } else {
      for (const std::string& input : std::get<CommandRecipe>(job->recipe).inputs) {
        folders.emplace(kb::folder_of(input));
      }
    }
  }
  return {folders.begin(), folders.end()};
}

class Build {
 public:
  Build(std::span<const Job> jobs, const CompileOptions& options)
      : jobs_(jobs),
        options_(options),
        root_(std::filesystem::canonical(options.root.empty() ? "." : options.root)),
        store_(std::make_shared<Store>(cache_folder(options))),
        results_(jobs.size()) {}

  CompileReport run() {
    for (const Job& job : jobs_) open_maker(job);
    const std::vector<Miss> misses = look_up();
    const bool refused = std::ranges::count(results_, Outcome::failed, &JobResult::outcome) != 0;
    if (options_.compile_commands) export_commands();
    if (!misses.empty() && (options_.keep_going || !refused)) compile(misses);
    note_unseen_inputs();
    if (options_.trace) write_trace(*options_.trace, progress_.spans());
    return {std::move(results_), store_};
  }

 private:
  // A toolchain is only looked for if a job needs it.
  void open_maker(const Job& job) {
    CachedToolchain& maker = maker_of(job);
    if (maker.toolchain) return;
    Anchors anchors = {root_, options_.generated};
    maker.toolchain = &maker == &generator_ ? make_generator(anchors, *store_)
                      : &maker == &nvcc_    ? make_nvcc(options_, anchors, *store_)
                                            : make_clang(options_, anchors, *store_);
    if (const std::string text = maker.toolchain->warning(); !text.empty()) print_warning("", text);
    anchors.toolchain = maker.toolchain->home();
    maker.cache.emplace(*store_, anchors);
  }

  CachedToolchain& maker_of(const Job& job) {
    if (std::holds_alternative<CommandRecipe>(job.recipe)) return generator_;
    return kb::is_cuda(job.arch) ? nvcc_ : clang_;
  }

  std::vector<Miss> look_up() {
    std::vector<std::vector<Miss>> batches((jobs_.size() + lookups_per_batch - 1) /
                                           lookups_per_batch);
    kb::parallel_for(batches.size(), usable_threads(options_.jobs), [&](size_t batch) {
      const size_t end = std::min(jobs_.size(), (batch + 1) * lookups_per_batch);
      for (size_t index = batch * lookups_per_batch; index < end; ++index) {
        try {
          if (std::optional<Miss> miss = look_up(index)) batches[batch].push_back(std::move(*miss));
        } catch (const kb::Error& error) {
          fail(index, error.what());
        }
      }
    });
    std::vector<Miss> misses;
    for (std::vector<Miss>& batch : batches) std::ranges::move(batch, std::back_inserter(misses));
    return misses;
  }

  std::optional<Miss> look_up(size_t index) {
    CachedToolchain& maker = maker_of(jobs_[index]);
    CommandKey key = maker.toolchain->key(jobs_[index]);
    ObjectCache::Lookup lookup = maker.cache->find(key, options_.use_pch);
    if (!options_.reuses_objects) lookup = {.reason = "it is checked", .cost = lookup.cost};
    if (!lookup.object) return Miss{index, std::move(key), std::move(lookup.reason), lookup.cost};
    succeed(index, Outcome::cached, std::move(*lookup.object));
    return std::nullopt;
  }

  void note_unseen_inputs() const {
    for (size_t i = 0; i < jobs_.size(); ++i) {
      const auto* const recipe = std::get_if<CommandRecipe>(&jobs_[i].recipe);
      if (!recipe || !recipe->inputs.empty() || results_[i].outcome != Outcome::cached) continue;
      return print_note(title_of(jobs_[i]) +
                        " is from the cache; if its command reads more than "
                        "the files that it names, list the others in the provider's `inputs`");
    }
  }

  void export_commands() {
    std::vector<SourceCommand> commands;
    for (const Job& job : jobs_) {
      if (const auto* const recipe = std::get_if<SourceRecipe>(&job.recipe)) {
        commands.push_back({recipe->source, ordinary_command(job)});
      }
    }
    write_compile_commands(*options_.compile_commands, root_, commands);
  }

  Arguments ordinary_command(const Job& job) {
    return maker_of(job).toolchain->command(job, "kernel.co");
  }

  void compile(const std::vector<Miss>& misses) {
    Capacity capacity{.slots = usable_threads(options_.jobs), .memory = options_.memory};
    // What a launcher starts does not take this machine's memory.
    if (capacity.memory == 0)
      capacity.memory = options_.launcher.empty() ? kb::free_memory() : UINT64_MAX;
    if (options_.jobs == 0) capacity.jobserver = kb::Jobserver::join();

    std::vector<Task> tasks;
    for (CachedToolchain* maker : {&clang_, &nvcc_, &generator_}) add_tasks(*maker, misses, tasks);
    runner_.emplace(root_, options_.timeout);
    run_tasks(tasks, std::move(capacity));
    runner_.reset();
    if (!kb::interrupted()) progress_.print_slowest();
  }

  // Each shared step is followed by its jobs, so that equals run in that order.
  void add_tasks(CachedToolchain& maker, const std::vector<Miss>& misses,
                 std::vector<Task>& tasks) {
    std::vector<const Job*> jobs;
    std::map<const Job*, const Miss*> pending;
    for (const Miss& miss : misses) {
      const Job& job = jobs_[miss.job];
      if (&maker_of(job) != &maker) continue;
      jobs.push_back(&job);
      pending[&job] = &miss;
      progress_.expect(miss.expected_time());
      if (options_.explain) progress_.print("explain: " + title_of(job) + ": " + miss.reason);
    }
    if (jobs.empty()) return;
    maker.cache->start_recording(input_folders(jobs));

    const auto add_job = [&](const Miss& miss, std::optional<size_t> after) {
      tasks.push_back({.run = [this, &miss](Attempt attempt) { return run_job(miss, attempt); },
                       .memory = [this, &miss] { return expected_memory(miss.cost); },
                       .time = miss.expected_time(),
                       .after = after});
    };
    for (const SharedStep& step : maker.toolchain->share_work(jobs)) {
      const size_t task = tasks.size();
      tasks.push_back({.run = [this, step](Attempt attempt) { return run_shared(step, attempt); },
                       .memory = [this] { return expected_memory({}); }});
      for (const Job* job : step.jobs) add_job(*pending.extract(job).mapped(), task);
    }
    for (const auto& [job, miss] : pending) add_job(*miss, std::nullopt);
  }

  uint64_t expected_memory(const Cost& known) const {
    if (known.memory != 0) return known.memory;
    return peak_memory_ != 0 ? peak_memory_.load() : first_guess.memory;
  }

  JobContext new_context() {
    return {*runner_, options_.launcher, store_->scratch() + std::to_string(contexts_++)};
  }

  Task::End run_shared(const SharedStep& step, Attempt attempt) {
    const Progress::Span span = progress_.start(step.name, attempt.lane);
    const kb::ProcessResult result = step.run(new_context());
    progress_.end(span);
    if (result.ok()) progress_.print(result.output);
    return result.end == kb::ProcessResult::End::killed && !attempt.last ? Task::End::killed
                                                                         : Task::End::done;
  }

  Task::End run_job(const Miss& miss, Attempt attempt) {
    const Job& job = jobs_[miss.job];
    const JobContext context = new_context();
    const Progress::Span span = progress_.start(title_of(job), attempt.lane);
    JobOutput output;
    std::string failure;
    try {
      output = own_kernel_.compile(*maker_of(job).toolchain, job, context);
      if (output.process.end == kb::ProcessResult::End::interrupted) return Task::End::stop;
      if (output.process.end == kb::ProcessResult::End::killed && !attempt.last) {
        progress_.end(span);
        progress_.print(
            message(job, "warning",
                    "the command " + output.process.how +
                        ", perhaps for lack of memory; trying again with fewer at once"));
        return Task::End::killed;
      }
      if (!output.process.ok()) throw kb::Error("the command " + output.process.how);
      accept(miss, output, context, progress_.since(span));
      progress_.print(output.process.output);
      if (!output.warning.empty()) progress_.print(message(job, "warning", output.warning));
    } catch (const kb::Error& error) {
      failure = error.what();
    }
    unlink(context.object().c_str());
    maker_of(job).toolchain->release(job);
    progress_.end_job(span, miss.expected_time(), !failure.empty());
    if (failure.empty()) return Task::End::done;

    fail(miss.job, failure,
         fmt::format("  command: cd {} && {}\n{}", kb::shell_text({root_}),
                     kb::shell_text(ordinary_command(job)), output.process.output));
    return options_.keep_going ? Task::End::done : Task::End::stop;
  }

  void accept(const Miss& miss, const JobOutput& output, const JobContext& context, Seconds time) {
    const Job& job = jobs_[miss.job];
    std::optional<std::string> bytes = kb::read_file(context.object());
    if (!bytes) throw kb::Error("the command succeeded, but wrote no object");
    CheckedObject object = check_object(job, std::move(*bytes));
    object.settings = output.settings;
    if (const auto* recipe = std::get_if<SourceRecipe>(&job.recipe);
        recipe && kernels_named(recipe->instantiate, object.symbols).size() > 1) {
      const std::string meant =
          resolve_instance(job, object.symbols, *maker_of(job).toolchain, context);
      std::swap(object.symbols.front(), *std::ranges::find(object.symbols, meant));
    }
    choose_symbol(job, object.symbols);  // so that what fails is not cached

    const uint64_t memory = output.process.peak_memory;
    for (uint64_t peak = peak_memory_;
         peak < memory && !peak_memory_.compare_exchange_weak(peak, memory);) {
    }
    try {
      maker_of(job).cache->keep(miss.key, output, {time, memory}, object);
    } catch (const kb::Error& error) {
      progress_.print(
          fmt::format("aiter-aot: warning: {}, so not every object is cached", error.what()));
    }
    succeed(miss.job, Outcome::compiled, std::move(object));
  }

  void succeed(size_t index, Outcome outcome, CheckedObject object) {
    std::string symbol = choose_symbol(jobs_[index], object.symbols);
    results_[index] = {outcome,           std::move(object.data),    std::move(object.target),
                       std::move(symbol), std::move(object.symbols), std::move(object.settings)};
  }

  void fail(size_t index, const std::string& cause, const std::string& details = "") {
    const Job& job = jobs_[index];
    results_[index] = {.outcome = Outcome::failed};
    progress_.print(message(job, "error", cause) +
                    (job.row.empty() ? "" : "  row: " + job.row + "\n") + details);
  }

  static std::string message(const Job& job, std::string_view severity, const std::string& text) {
    return fmt::format("{}: {}: {}: {}\n", job.place.empty() ? "aiter-aot" : job.place, severity,
                       title_of(job), text);
  }

  std::span<const Job> jobs_;
  const CompileOptions& options_;
  std::string root_;
  std::shared_ptr<Store> store_;
  std::vector<JobResult> results_;
  CachedToolchain clang_;
  CachedToolchain nvcc_;
  CachedToolchain generator_;
  OwnKernelCompiler own_kernel_{root_};
  Progress progress_;
  std::optional<kb::Runner> runner_;
  std::atomic<size_t> contexts_ = 0;
  std::atomic<uint64_t> peak_memory_ = 0;
};

// The plain objects take the others' place in the cache, so the next build has them.
void check_shortcuts(std::span<const Job> jobs, CompileOptions options, CompileReport& report) {
  std::vector<size_t> built;
  for (size_t i = 0; i < jobs.size(); ++i) {
    if (report.results[i].object.read) built.push_back(i);
  }
  std::vector<size_t> sample(std::min(options.checked_jobs, built.size()));
  std::vector<Job> again;
  for (size_t& job : sample) {
    job = built[again.size() * built.size() / sample.size()];
    again.push_back(jobs[job]);
  }
  print_note("compiling " + counted(again.size(), "job") + " again, by the plain command");
  options.use_pch = options.reuses_objects = false;
  options.keep_going = true;
  options.trace = options.compile_commands = std::nullopt;
  const CompileReport plain = Build(again, options).run();
  report.checked = again.size();
  for (size_t i = 0; i < again.size() && !kb::interrupted(); ++i) {
    const JobResult& first = report.results[sample[i]];
    const JobResult& second = plain.results[i];
    if (second.object.read && second.object.digest == first.object.digest &&
        second.settings == first.settings)
      continue;
    ++report.differing;
    print_error(
        {again[i].place,
         fmt::format("{}: the object {} differs from that of the plain command", title_of(again[i]),
                     first.outcome == Outcome::cached ? "in the cache" : "of this build")});
  }
}

bool make_writable_folder(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  errno = error.value();
  return !error && access(folder.c_str(), W_OK) == 0;
}

std::filesystem::path default_cache_folder() {
  std::optional<std::string> folder = kb::environment("XDG_CACHE_HOME");
  if (const auto home = kb::environment("HOME"); home && !folder) folder = *home + "/.cache";
  if (folder && make_writable_folder(*folder + "/aiter-aot")) return *folder + "/aiter-aot";

  // Whoever can write to a cache decides what is built, so one that others made will not do.
  std::string spare =
      fmt::format("{}/aiter-aot-{}", kb::environment("TMPDIR").value_or("/tmp"), geteuid());
  struct stat status{};
  mkdir(spare.c_str(), 0700);
  if (lstat(spare.c_str(), &status) != 0 || status.st_uid != geteuid() ||
      (status.st_mode & (S_IFMT | 077)) != S_IFDIR) {
    throw kb::Error("there is no folder that the cache can go in; name one with --cache-dir");
  }
  print_warning("", "the home folder cannot hold the cache, so it is in " + spare);
  return spare;
}

}  // namespace

CompileReport compile_jobs(std::span<const Job> jobs, const CompileOptions& options) {
  if (jobs.empty() && !options.trace && !options.compile_commands) return {};
  CompileReport report = Build(jobs, options).run();
  const bool has_failed =
      std::ranges::count(report.results, Outcome::failed, &JobResult::outcome) != 0;
  if (options.checked_jobs > 0 && !kb::interrupted() && (options.keep_going || !has_failed)) {
    check_shortcuts(jobs, options, report);
  }
  if (kb::interrupted()) {
    report = {};  // removes the scratch files
    kb::resume_interrupt();
  }
  return report;
}

unsigned usable_threads(unsigned requested) {
  if (requested != 0) return requested;
  const std::optional<std::string> text = kb::environment("MAX_JOBS");
  if (!text) return kb::usable_cpus();
  const std::optional<unsigned> count = kb::parse_integer<unsigned>(*text);
  if (count > 0U) return *count;
  throw kb::UsageError("MAX_JOBS", kb::quote(*text) + " is not a positive integer");
}

std::filesystem::path cache_folder(const CompileOptions& options) {
  std::optional<std::filesystem::path> chosen = options.cache_dir;
  if (!chosen) chosen = kb::environment("AITER_AOT_CACHE_DIR");
  if (!chosen) {
    static const std::filesystem::path folder = default_cache_folder();
    return std::filesystem::absolute(folder);
  }
  if (!make_writable_folder(*chosen)) throw kb::io_error(*chosen, "use it as the cache");
  return std::filesystem::absolute(*chosen);
}

}  // namespace aot
