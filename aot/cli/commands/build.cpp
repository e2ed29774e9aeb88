#include <memory>

#include <fmt/core.h>

#include "aot/cli/commands/commands.h"
#include "aot/cli/commands/own_build.h"
#include "aot/report/output.h"
#include "support/host/amounts.h"
#include "support/host/files.h"

namespace aot {
namespace {

using Outcome = JobResult::Outcome;

void print_plan(const Plan& plan) {
  std::vector<std::vector<std::string>> lines = {{"target", "tuned rows", "jobs"}};
  for (const auto& [target, work] : plan.requested) {
    lines.push_back({target.str(), kb::show_count(work.rows), kb::show_count(work.jobs)});
  }
  for (const auto& [target, work] : plan.skipped) {
    lines.push_back(
        {target.str(), kb::show_count(work.rows), kb::show_count(work.jobs), "skipped"});
  }
  print_columns(lines);
  fmt::print("rows: {} read, {} kept, {} skipped\n", kb::show_count(plan.rows_read),
             kb::show_count(plan.rows_kept), kb::show_count(plan.rows_read - plan.rows_kept));
  fmt::print("jobs: {} planned, {} skipped\n", kb::show_count(plan.jobs.size()),
             kb::show_count(plan.jobs_skipped));
  std::fflush(stdout);
}

void print_outcome(const Plan& plan, const BuildResult& built) {
  const auto count = [&](Outcome outcome) { return kb::show_count(built.report.count(outcome)); };
  if (plan.jobs.size() > built.report.count(Outcome::omitted)) {
    fmt::print("jobs: {} compiled, {} cached, {} failed\n", count(Outcome::compiled),
               count(Outcome::cached), count(Outcome::failed));
  }
  if (built.shortcuts.checked > 0) {
    fmt::print("shortcuts: {} checked, {} differ\n", kb::show_count(built.shortcuts.checked),
               kb::show_count(built.shortcuts.differing));
  }
  if (built.bundle) fmt::print("{}\n", built.bundle->str());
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

void write_report(Json& json, const Plan& plan, const BuildResult& built) {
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
    json.attribute("compiled", built.report.count(Outcome::compiled));
    json.attribute("cached", built.report.count(Outcome::cached));
    json.attribute("failed", built.report.count(Outcome::failed));
    if (const size_t omitted = built.report.count(Outcome::omitted))
      json.attribute("omitted", omitted);
  });
  if (built.shortcuts.checked > 0) {
    json.attributeObject("shortcuts", [&] {
      json.attribute("checked", built.shortcuts.checked);
      json.attribute("differ", built.shortcuts.differing);
    });
  }
  write_work(json, "by_target", plan.requested);
  write_work(json, "skipped_by_target", plan.skipped);
  if (!built.bundle) return;
  json.attributeObject("bundle", [&] {
    json.attribute("path", json_text(built.bundle->path));
    json.attribute("bytes", built.bundle->bytes);
    json.attribute("objects", built.bundle->objects);
  });
}

Exit build(BuildFlags flags, kb::Diagnostics& diagnostics) {
  diagnostics.set_strict(flags.project.strict);
  // "--" has always been a way to name a manifest that starts with a dash.
  if (flags.command && flags.command->size() == 1 && !flags.project.manifest &&
      std::filesystem::exists(flags.command->front()) && !kb::is_program(flags.command->front()) &&
      !kb::find_program(flags.command->front(), "")) {
    flags.project.manifest = std::exchange(flags.command, std::nullopt)->front();
  }
  if (flags.command && !flags.command->empty()) return run_own_build(flags, diagnostics);
  if (!flags.slim.empty()) throw kb::UsageError("--slim goes with a command, after --");
  SaveOptions output = flags.write.to_options("", flags.compile.jobs);
  const CompileOptions options = flags.compile_options();
  if (flags.dry_run && !(options.compile_commands.empty() && options.trace.empty())) {
    throw kb::UsageError(
        "--dry-run writes no file, so it cannot go with --compile-commands or --trace");
  }
  if (flags.dry_run && options.checked_jobs > 0) {
    throw kb::UsageError("--dry-run compiles nothing, so it cannot check shortcuts");
  }
  if (flags.shard) flags.project.shard = parse_shard(*flags.shard);

  const TargetList targets = resolve_targets(flags.project.targets, diagnostics);
  const PlannedProject planned = plan_project(flags.project, targets, options, diagnostics);
  const Plan& plan = planned.plan;
  if (!flags.json) print_plan(plan);
  output.path = flags.output.value_or(planned.project.manifest.name + ".kbundle");
  const BuildResult built =
      flags.dry_run ? BuildResult() : build_bundle(planned, options, output, diagnostics);
  if (flags.json) {
    print_json([&](Json& json) { json.object([&] { write_report(json, plan, built); }); });
  } else if (!flags.dry_run) {
    print_outcome(plan, built);
  }
  return flags.dry_run || built.bundle ? Exit::done : Exit::failed;
}

}  // namespace

Command build_command() {
  const auto flags = std::make_shared<BuildFlags>();
  std::vector<Option> options = {
      {"MANIFEST", &flags->project.manifest, "By default aot.toml, or else the built-in project"},
      {"-o,--output", &flags->output,
       "The bundle to write, by default NAME.kbundle; with --slim, a folder", "FILE"},
      {.names = "--slim",
       .value = &flags->slim,
       .help = "After a command, slim what it made",
       .placeholder = "PATH",
       .takes_many = true},
      {"--shard", &flags->shard, "Build one part of N; merge puts the parts together", "I/N"},
      {"--dry-run", &flags->dry_run, "Plan only; it needs no compiler"},
      {"--no-jit", &flags->no_jit, "Run no warm-up of a jit provider"},
      {"--check-shortcuts", &flags->checks_shortcuts,
       "Compile each job by the plain command too, and fail if the code differs"},
      {"--check-sample", &flags->sample, "The same, for only so many jobs", "N"},
      json_option(flags->json)};
  for (const auto& more :
       {project_flags(flags->project), compile_flags(flags->compile), write_flags(flags->write)}) {
    options.insert(options.end(), more.begin(), more.end());
  }
  return {.name = "build",
          .summary =
              "Compile a project's kernels for some targets into a bundle, or run its own build "
              "after --",
          .examples = {"build --targets \"gfx942:304;gfx950:256\"",
                       "build kernels/aot.toml --targets native -o dist/mine.kbundle",
                       "build --preset aiter --root aiter --targets gfx942 --dry-run",
                       "build --targets gfx942 --slim dist -o out -- pip wheel ."},
          .options = options,
          .run = [flags](kb::Diagnostics& diagnostics) { return build(*flags, diagnostics); },
          .rest = &flags->command};
}

}  // namespace aot
