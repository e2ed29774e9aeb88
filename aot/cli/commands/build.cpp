#include <algorithm>
#include <memory>

#include <fmt/core.h>

#include "aot/build/assemble.h"
#include "aot/cli/commands/commands.h"
#include "aot/cli/flags/compile_flags.h"
#include "aot/cli/flags/project_flags.h"
#include "aot/cli/flags/write_flags.h"
#include "aot/messages.h"
#include "aot/plan/shard.h"
#include "aot/report/output.h"

namespace aot {
namespace {

namespace fs = std::filesystem;
using Outcome = JobResult::Outcome;

struct BuildFlags {
  ProjectFlags project;
  CompileFlags compile;
  WriteFlags write;
  std::optional<std::string> output;
  std::optional<std::string> shard;
  bool checks_shortcuts = false;
  unsigned sample = 0;
  bool dry_run = false;
  bool json = false;
};

struct Built {
  CompileReport report;
  std::string path;
  std::optional<uint64_t> bytes;  // of the bundle, if one was written

  size_t count(Outcome outcome) const {
    return std::ranges::count(report.results, outcome, &JobResult::outcome);
  }
};

void refuse_to_replace_an_input(const std::string& output, const Project& project,
                                const Plan& plan) {
  check_output(output);
  if (!fs::exists(output)) return;
  std::set<fs::path> inputs(plan.tables.begin(), plan.tables.end());
  inputs.insert(project.manifest_path);
  inputs.insert(project.generator_inputs.begin(), project.generator_inputs.end());
  for (const auto& [id, object] : plan.objects) inputs.insert(object.file.path);
  for (const Job& job : plan.jobs) {
    if (const auto* recipe = std::get_if<SourceRecipe>(&job.recipe)) {
      inputs.insert(project.path_of(recipe->source));
    } else {
      for (const auto& file : std::get<CommandRecipe>(job.recipe).inputs)
        inputs.insert(project.path_of(file));
    }
  }
  for (const fs::path& input : inputs) refuse_to_replace(output, input);
}

void print_plan(const Plan& plan) {
  std::vector<std::vector<std::string>> lines = {{"target", "tuned rows", "jobs"}};
  for (const auto& [target, work] : plan.requested) {
    lines.push_back({target.str(), show_count(work.rows), show_count(work.jobs)});
  }
  for (const auto& [target, work] : plan.skipped) {
    lines.push_back({target.str(), show_count(work.rows), show_count(work.jobs), "skipped"});
  }
  print_columns(lines);
  fmt::print("rows: {} read, {} kept, {} skipped\n", show_count(plan.rows_read),
             show_count(plan.rows_kept), show_count(plan.rows_read - plan.rows_kept));
  fmt::print("jobs: {} planned, {} skipped\n", show_count(plan.jobs.size()),
             show_count(plan.jobs_skipped));
  std::fflush(stdout);
}

void print_outcome(const Plan& plan, const Built& built) {
  if (!plan.jobs.empty()) {
    fmt::print("jobs: {} compiled, {} cached, {} failed\n",
               show_count(built.count(Outcome::compiled)), show_count(built.count(Outcome::cached)),
               show_count(built.count(Outcome::failed)));
  }
  if (built.report.checked > 0) {
    fmt::print("shortcuts: {} checked, {} differ\n", show_count(built.report.checked),
               show_count(built.report.differing));
  }
  if (!built.bytes) return;
  uint64_t object_bytes = 0;
  for (const bundler::Object& object : plan.contents.objects) object_bytes += object.data.size;
  fmt::print("{}: {}, with {} of {}\n", built.path, show_bytes(*built.bytes),
             counted(plan.contents.objects.size(), "object"), show_bytes(object_bytes));
}

void write_work(Json& json, const char* name, const std::map<kb::Target, TargetWork>& targets) {
  json.attributeObject(name, [&] {
    for (const auto& entry : targets) {
      json.attributeObject(entry.first.str(), [&] {
        json.attribute("rows", entry.second.rows);
        json.attribute("jobs", entry.second.jobs);
      });
    }
  });
}

void write_report(Json& json, const Plan& plan, const Built& built) {
  json.attributeArray("targets", [&] {
    for (const kb::Target& target : plan.contents.targets) json.value(target.str());
  });
  json.attributeObject("rows", [&] {
    json.attribute("read", plan.rows_read);
    json.attribute("kept", plan.rows_kept);
    json.attribute("skipped", plan.rows_read - plan.rows_kept);
  });
  json.attributeObject("jobs", [&] {
    json.attribute("planned", plan.jobs.size());
    json.attribute("skipped", plan.jobs_skipped);
    json.attribute("compiled", built.count(Outcome::compiled));
    json.attribute("cached", built.count(Outcome::cached));
    json.attribute("failed", built.count(Outcome::failed));
  });
  if (built.report.checked > 0) {
    json.attributeObject("shortcuts", [&] {
      json.attribute("checked", built.report.checked);
      json.attribute("differ", built.report.differing);
    });
  }
  write_work(json, "by_target", plan.requested);
  write_work(json, "skipped_by_target", plan.skipped);
  if (!built.bytes) return;
  json.attributeObject("bundle", [&] {
    json.attribute("path", json_text(built.path));
    json.attribute("bytes", *built.bytes);
    json.attribute("objects", plan.contents.objects.size());
  });
}

Built compile_and_pack(const BuildFlags& flags, const Project& project, Plan& plan,
                       CompileOptions options) {
  Built built = {.path = flags.output.value_or(project.manifest.name + ".kbundle")};
  for (const auto& output :
       {std::optional(built.path), flags.compile.trace, flags.compile.compile_commands}) {
    if (output) refuse_to_replace_an_input(*output, project, plan);
  }
  options.root = project.root;
  options.generated = project.generated;
  built.report = compile_jobs(plan.jobs, options);
  if (built.report.differing > 0) {
    print_error(kb::Error("a shortcut changed the code of " +
                          counted(built.report.differing, "job") + ", so no bundle was written"));
    return built;
  }

  const size_t failed = built.count(Outcome::failed);
  if (failed > 0 && (!options.keep_going || flags.project.strict || failed == plan.jobs.size())) {
    print_error(kb::Error(counted(failed, "job") + " failed, so no bundle was written"));
    return built;
  }
  const unsigned threads = usable_threads(options.jobs);
  const size_t left_out =
      assemble(plan, built.report.results, options.keep_going && !flags.project.strict, threads);
  if (failed > 0) {
    print_warning("", fmt::format("{} failed, so the bundle lacks {}", counted(failed, "job"),
                                  counted(left_out, "row")));
  }
  built.bytes =
      save_bundle(plan.contents, built.path, flags.write, threads, built.report.cache.get());
  return built;
}

Exit build(const BuildFlags& flags) {
  flags.write.size_cap();
  if (flags.dry_run && (flags.compile.compile_commands || flags.compile.trace)) {
    throw kb::UsageError(
        "--dry-run writes no file, so it cannot go with --compile-commands or --trace");
  }
  CompileOptions options = to_options(flags.compile);
  options.checked_jobs = flags.sample != 0 ? flags.sample : flags.checks_shortcuts ? SIZE_MAX : 0;
  if (flags.dry_run && options.checked_jobs > 0) {
    throw kb::UsageError("--dry-run compiles nothing, so it cannot check shortcuts");
  }
  const Shard shard = flags.shard ? parse_shard(*flags.shard) : Shard();
  PlannedProject planned =
      plan_project(flags.project, resolve_targets(flags.project.targets), options);
  Plan& plan = planned.plan;
  keep_shard(plan, shard);
  if (!flags.json) print_plan(plan);

  const Built built =
      flags.dry_run ? Built() : compile_and_pack(flags, planned.project, plan, options);
  if (flags.json) {
    print_json([&](Json& json) { json.object([&] { write_report(json, plan, built); }); });
  } else if (!flags.dry_run) {
    print_outcome(plan, built);
  }
  return flags.dry_run || built.bytes ? Exit::done : Exit::failed;
}

}  // namespace

Command build_command() {
  const auto flags = std::make_shared<BuildFlags>();
  std::vector<Option> options = {
      {"MANIFEST", &flags->project.manifest, "By default aot.toml, or else the built-in project"},
      {"-o,--output", &flags->output, "The bundle to write; by default NAME.kbundle", "FILE"},
      {"--shard", &flags->shard, "Build one part of N; merge puts the parts together", "I/N"},
      {"--dry-run", &flags->dry_run, "Plan only; it needs no compiler"},
      {"--check-shortcuts", &flags->checks_shortcuts,
       "Compile each job by the plain command too, and fail if the code differs"},
      {"--check-sample", &flags->sample, "The same, for only so many jobs", "N"},
      json_option(flags->json)};
  for (const auto& more :
       {project_flags(flags->project), compile_flags(flags->compile), write_flags(flags->write)}) {
    options.insert(options.end(), more.begin(), more.end());
  }
  return {
      .name = "build",
      .summary = "Compile a project's kernels for some targets, and pack them with their tables",
      .examples = {"build --targets \"gfx942:304;gfx950:256\"",
                   "build kernels/aot.toml --targets native -o dist/mine.kbundle",
                   "build --preset aiter --root aiter --targets gfx942 --dry-run"},
      .options = options,
      .run = [flags] { return build(*flags); }};
}

}  // namespace aot
