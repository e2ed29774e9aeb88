#include "aot/cli/commands/own_build.h"

#include <fmt/core.h>

#include "aot/hook/hooked_build.h"
#include "aot/report/slim_report.h"
#include "aot/schedule/step_meter.h"
#include "slim/package/inputs.h"
#include "support/host/amounts.h"
#include "support/host/files.h"

namespace aot {
namespace {

using Reports = std::vector<slim::InputReport>;

void check_flags(const BuildFlags& flags) {
  const CompileFlags& compile = flags.compile;
  for (const auto& [is_given, name] : {std::pair(flags.dry_run, "--dry-run"),
                                       {flags.shard.has_value(), "--shard"},
                                       {compile.keep_going, "--keep-going"},
                                       {!compile.compilers.empty(), "--compiler"},
                                       {compile.launcher.has_value(), "--launcher"},
                                       {!compile.compile_commands.empty(), "--compile-commands"}}) {
    if (is_given) throw kb::UsageError(name, "that is for the command after -- to decide");
  }
  if (flags.write.limits().any() || flags.write.max_size || flags.write.revision ||
      flags.write.format_version) {
    throw kb::UsageError(
        "--format-version, --max-size, --max-spills, --max-scratch and --revision are for a "
        "bundle; give them to `pack`");
  }
  if (flags.slim.empty() != flags.output.value_or("").empty()) {
    throw kb::UsageError("with a command after --, --slim PATH... and -o DIR go together");
  }
  if (flags.output && kb::is_file(*flags.output))
    throw kb::UsageError(*flags.output, "the output is a file; name a folder");
}

// pip would leave its wheels in the current folder.
void steer_pip(const BuildFlags& flags) {
  const Arguments& command = *flags.command;
  const auto is_pip_wheel = [](const std::string& word, const std::string& next) {
    return kb::name_of(word).starts_with("pip") && next == "wheel";
  };
  if (flags.slim.size() == 1 && !flags.slim[0].ends_with(".whl") &&
      std::ranges::adjacent_find(command, is_pip_wheel) != command.end()) {
    setenv("PIP_WHEEL_DIR", flags.slim[0].c_str(), 0);
  }
}

// A folder with wheels in it stands for those.
std::vector<std::string> slim_inputs_in(const std::vector<std::string>& paths) {
  std::vector<std::string> inputs;
  for (const std::string& path : paths) {
    std::vector<std::string> wheels = kb::entries_of(path);
    std::erase_if(wheels, [](const std::string& file) { return !file.ends_with(".whl"); });
    if (wheels.empty()) wheels = {path};
    inputs.insert(inputs.end(), wheels.begin(), wheels.end());
  }
  return inputs;
}

Reports slim_results(const BuildFlags& flags, const SaveOptions& output,
                     const std::set<kb::Gpu>& gpus, kb::Diagnostics& diagnostics) {
  StepMeter meter(diagnostics);
  Reports reports = slim::slim_inputs(slim_inputs_in(flags.slim), output.path,
                                      {{gpus},
                                       output.compression.value_or(bundler::Compression::balanced),
                                       output.threads,
                                       std::ref(meter),
                                       &diagnostics});
  diagnostics.checkpoint();
  return reports;
}

void print_summary(const HookedBuild& build) {
  const auto show = kb::show_count;
  for (const auto& [name, counts] : {std::pair("device", build.device), {"host", build.host}}) {
    if (name[0] == 'h' && counts.compiled + counts.cached + counts.failed == 0) continue;
    fmt::print("{} passes: {} compiled, {} cached, {} skipped, {} failed\n", name,
               show(counts.compiled), show(counts.cached), show(counts.skipped),
               show(counts.failed));
  }
  if (build.headers != 0) fmt::print("precompiled headers: {} made\n", show(build.headers));
  if (build.unchanged != 0)
    fmt::print("unchanged: {}\n", kb::counted(build.unchanged, "GPU compile"));
  if (build.shortcuts.checked != 0) {
    fmt::print("shortcuts: {} checked, {} differ\n", show(build.shortcuts.checked),
               show(build.shortcuts.differing));
  }
}

void write_summary(Json& json, const HookedBuild& build) {
  json.attributeArray("targets", [&] {
    for (const kb::Target& target : build.targets) json.value(target.str());
  });
  json.attribute("status", build.status);
  for (const auto& passes : {std::pair("jobs", build.device), {"host_jobs", build.host}}) {
    const PassCounts& counts = passes.second;
    json.attributeObject(passes.first, [&] {
      json.attribute("planned", counts.compiled + counts.cached + counts.failed);
      json.attribute("skipped", counts.skipped);
      json.attribute("compiled", counts.compiled);
      json.attribute("cached", counts.cached);
      json.attribute("failed", counts.failed);
    });
  }
  json.attribute("precompiled_headers", build.headers);
  json.attribute("unchanged", build.unchanged);
  if (build.shortcuts.checked == 0) return;
  json.attributeObject("shortcuts", [&] {
    json.attribute("checked", build.shortcuts.checked);
    json.attribute("differ", build.shortcuts.differing);
  });
}

}  // namespace

Exit run_own_build(const BuildFlags& flags, kb::Diagnostics& diagnostics) {
  check_flags(flags);
  const SaveOptions output = flags.write.to_options(flags.output.value_or(""), flags.compile.jobs);
  CompileOptions options = flags.compile_options();
  if (!flags.compile.timeout) options.timeout = cc::Settings().timeout;
  const TargetList targets = resolve_targets(flags.project.targets, diagnostics);
  steer_pip(flags);
  const HookedBuild build =
      run_hooked_build(*flags.command, flags.project, targets, options, flags.json, diagnostics);
  if (!flags.json) print_summary(build);
  std::fflush(stdout);

  const bool is_good = build.status == 0 && build.shortcuts.differing == 0;
  if (build.status != 0) {
    diagnostics.print(kb::Severity::error,
                      kb::Error(fmt::format("{} exited with status {}",
                                            kb::quote(flags.command->front()), build.status)));
  }
  std::set<kb::Gpu> gpus;
  for (const kb::Target& target : build.targets) gpus.insert({.id = {target.arch}});
  const bool slims = is_good && !flags.slim.empty();
  const Reports slimmed = slims ? slim_results(flags, output, gpus, diagnostics) : Reports();
  if (flags.json) {
    print_json([&](Json& json) {
      json.object([&] {
        write_summary(json, build);
        if (slims) json.attributeObject("slim", [&] { write_slim_report(json, slimmed, gpus); });
      });
    });
  } else if (slims) {
    print_slim_text(slimmed);
  }
  return is_good ? Exit::done : Exit::failed;
}

}  // namespace aot
