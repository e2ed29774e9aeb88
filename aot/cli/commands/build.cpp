#include <memory>

#include <fmt/core.h>

#include "aot/build/receipt.h"
#include "aot/cli/commands/commands.h"
#include "aot/cli/commands/own_build.h"
#include "aot/report/output.h"
#include "support/host/amounts.h"
#include "support/host/files.h"

namespace aot {
namespace {

void print_plan(const BuildSummary& summary) {
  std::vector<std::vector<std::string>> lines = {{"target", "tuned rows", "jobs"}};
  for (const auto& [target, work] : summary.requested)
    lines.push_back({target, kb::show_count(work.rows), kb::show_count(work.jobs)});
  for (const auto& [target, work] : summary.skipped)
    lines.push_back({target, kb::show_count(work.rows), kb::show_count(work.jobs), "skipped"});
  print_columns(lines);
  fmt::print("rows: {} read, {} kept, {} skipped\n", kb::show_count(summary.rows_read),
             kb::show_count(summary.rows_kept),
             kb::show_count(summary.rows_read - summary.rows_kept));
  fmt::print("jobs: {} planned, {} skipped\n", kb::show_count(summary.jobs_planned),
             kb::show_count(summary.jobs_skipped));
  std::fflush(stdout);
}

void print_outcome(const BuildSummary& summary) {
  if (summary.jobs_planned > summary.omitted) {
    fmt::print("jobs: {} compiled, {} cached, {} failed\n", kb::show_count(summary.compiled),
               kb::show_count(summary.cached), kb::show_count(summary.failed));
  }
  if (summary.shortcuts.checked > 0) {
    fmt::print("shortcuts: {} checked, {} differ\n", kb::show_count(summary.shortcuts.checked),
               kb::show_count(summary.shortcuts.differing));
  }
  if (summary.bundle) fmt::print("{}\n", summary.bundle->str());
}

void write_work(Json& json, const char* name, const BuildSummary::Work& targets) {
  json.attributeObject(name, [&] {
    for (const auto& entry : targets) {
      json.attributeObject(entry.first, [&] {
        json.attribute("rows", entry.second.rows);
        json.attribute("jobs", entry.second.jobs);
      });
    }
  });
}

void write_report(Json& json, const BuildSummary& summary) {
  json.attributeArray("targets", [&] {
    for (const std::string& target : summary.targets) json.value(target);
  });
  json.attributeObject("rows", [&] {
    json.attribute("read", summary.rows_read);
    json.attribute("kept", summary.rows_kept);
    json.attribute("skipped", summary.rows_read - summary.rows_kept);
  });
  json.attributeObject("jobs", [&] {
    json.attribute("planned", summary.jobs_planned);
    json.attribute("skipped", summary.jobs_skipped);
    json.attribute("compiled", summary.compiled);
    json.attribute("cached", summary.cached);
    json.attribute("failed", summary.failed);
    if (summary.omitted > 0) json.attribute("omitted", summary.omitted);
  });
  if (summary.shortcuts.checked > 0) {
    json.attributeObject("shortcuts", [&] {
      json.attribute("checked", summary.shortcuts.checked);
      json.attribute("differ", summary.shortcuts.differing);
    });
  }
  write_work(json, "by_target", summary.requested);
  write_work(json, "skipped_by_target", summary.skipped);
  if (!summary.bundle) return;
  json.attributeObject("bundle", [&] {
    json.attribute("path", json_text(summary.bundle->path));
    json.attribute("bytes", summary.bundle->bytes);
    json.attribute("objects", summary.bundle->objects);
  });
}

// Prints the plan as soon as it is known.
BuildSummary bring_up_to_date(const BuildFlags& flags, const CompileOptions& options,
                              SaveOptions output, kb::Diagnostics& diagnostics) {
  const TargetList targets = resolve_targets(flags.project.targets, diagnostics);
  kb::Transcript transcript;
  OpenedProject opened = open_for_planning(flags.project, targets, options, diagnostics);
  diagnostics.checkpoint();  // so that a receipt counts no warning from before it
  output.path = flags.output.value_or(opened.project.manifest.name + ".kbundle");
  if (flags.dry_run) kb::spoil_transcript();
  const ReceiptSlot slot(opened, options, output.path);
  if (const std::optional<Receipt> receipt = slot.redeem()) {
    diagnostics.relay(receipt->planning_messages);
    if (!flags.json) print_plan(receipt->summary);
    diagnostics.relay(receipt->building_messages);
    return receipt->summary;
  }

  transcript.take_messages();  // every build opens the project, and says those itself
  const PlannedProject planned = plan_project(std::move(opened), flags.project.shard, diagnostics);
  Receipt receipt = {summarize(planned.plan, {}), transcript.take_messages()};
  if (!flags.json) print_plan(receipt.summary);
  if (flags.dry_run) return receipt.summary;
  receipt.summary = summarize(planned.plan, build_bundle(planned, options, output, diagnostics));
  if (receipt.summary.bundle && diagnostics.errors().empty()) {
    diagnostics.checkpoint();  // it says how many warnings were not shown
    receipt.building_messages = transcript.take_messages();
    slot.keep(receipt, planned, transcript);
  }
  return receipt.summary;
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
  const SaveOptions output = flags.write.to_options("", flags.compile.jobs);
  const CompileOptions options = flags.compile_options();
  if (flags.dry_run && !(options.compile_commands.empty() && options.trace.empty())) {
    throw kb::UsageError(
        "--dry-run writes no file, so it cannot go with --compile-commands or --trace");
  }
  if (flags.dry_run && options.checked_jobs > 0) {
    throw kb::UsageError("--dry-run compiles nothing, so it cannot check shortcuts");
  }
  if (flags.shard) flags.project.shard = parse_shard(*flags.shard);

  const BuildSummary summary = bring_up_to_date(flags, options, output, diagnostics);
  if (flags.json) {
    print_json([&](Json& json) { json.object([&] { write_report(json, summary); }); });
  } else if (!flags.dry_run) {
    print_outcome(summary);
  }
  return flags.dry_run || summary.bundle ? Exit::done : Exit::failed;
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
          .summary = "Compile a project's kernels into a bundle, or run its own build: -- COMMAND",
          .examples = {"build --targets \"gfx942:304;gfx950:256\"",
                       "build kernels/aot.toml --targets native -o dist/mine.kbundle",
                       "build --preset aiter --root aiter --targets gfx942 --dry-run",
                       "build --targets gfx942 --slim dist -o out -- pip wheel ."},
          .options = options,
          .run = [flags](kb::Diagnostics& diagnostics) { return build(*flags, diagnostics); },
          .rest = &flags->command};
}

}  // namespace aot
