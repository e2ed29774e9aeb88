#include "aot/build/build.h"

#include <fmt/core.h>

#include "aot/build/assemble.h"
#include "aot/cache/folder.h"
#include "aot/cache/optional_cache.h"
#include "support/host/amounts.h"
#include "support/host/limits.h"
#include "support/host/output_guard.h"
#include "support/host/usage_error.h"

namespace aot {
namespace {

Project choose_project(const ProjectOptions& chosen, const CompileOptions& options,
                       kb::Diagnostics& diagnostics) {
  if (chosen.preset && chosen.manifest)
    throw kb::UsageError("give a manifest or --preset, not both");
  if (chosen.preset == "aiter") {
    if (!chosen.root) throw kb::UsageError("--preset aiter needs --root, a checkout of ROCm/aiter");
    return open_aiter_preset(*chosen.root, diagnostics);
  }
  if (chosen.manifest) return open_project(*chosen.manifest, chosen.root, diagnostics);
  if (!chosen.preset && std::filesystem::exists(std::filesystem::symlink_status("aot.toml"))) {
    diagnostics.note("using aot.toml in the current folder");
    return open_project("aot.toml", chosen.root, diagnostics);
  }
  if (chosen.root) throw kb::UsageError("--root goes with a manifest or with --preset aiter");
  if (!chosen.preset && diagnostics.strict_severity() == kb::Severity::error) {
    throw kb::Error(
        "there is no aot.toml here; with --strict, name a manifest or --preset builtin");
  }
  if (!chosen.preset)
    diagnostics.note("there is no aot.toml here, so this is the built-in project");
  return open_built_in_project(cache_folder(options.cache_dir, diagnostics), diagnostics);
}

Profile choose_profile(const ProjectOptions& chosen, const Manifest& manifest) {
  const std::string name =
      chosen.profile.value_or(kb::environment("PREBUILD_KERNELS").value_or("0"));
  if (name == "0") return {};
  if (const auto found = manifest.profiles.find(name); found != manifest.profiles.end()) {
    return found->second;
  }
  std::string known = "0 (everything)";
  for (const auto& [other, profile] : manifest.profiles) known += ", " + other;
  throw kb::UsageError(chosen.profile ? "--profile" : "PREBUILD_KERNELS",
                       fmt::format("the project '{}' has no profile {}; it has {}", manifest.name,
                                   kb::quote(name), known));
}

}  // namespace

std::vector<std::string> PlannedProject::inputs() const {
  std::set<std::string> files(plan.tables.begin(), plan.tables.end());
  files.insert(project.manifest_path);
  files.insert(generated.inputs.begin(), generated.inputs.end());
  for (const auto& [id, object] : plan.objects) {
    files.insert(object.file.path);
    for (const PrebuiltFile& sibling : object.file.siblings) files.insert(sibling.path);
  }
  for (const Job& job : plan.jobs) {
    if (const auto* recipe = std::get_if<SourceRecipe>(&job.recipe)) {
      files.insert(project.path_of(recipe->source));
    } else {
      const auto& command = std::get<CommandRecipe>(job.recipe);
      for (const std::string& file : command.inputs) files.insert(project.path_of(file));
      for (const std::string& word : command.arguments) files.insert(project.path_of(word));
    }
  }
  return {files.begin(), files.end()};
}

OpenedProject open_for_planning(const ProjectOptions& chosen, const TargetList& targets,
                                const CompileOptions& options, kb::Diagnostics& diagnostics) {
  Project written = choose_project(chosen, options, diagnostics);
  const PlanOptions plan_options = {.targets = targets,
                                    .profile = choose_profile(chosen, written.manifest),
                                    .overlays = chosen.overlays,
                                    .keep_going = options.keep_going,
                                    .threads = kb::usable_threads(options.jobs)};
  GeneratedFiles generated = run_generate_steps(written, options, diagnostics);
  Project project = with_generated_files(std::move(written), generated, diagnostics);
  return {std::move(project), std::move(generated), plan_options};
}

PlannedProject plan_project(const ProjectOptions& chosen, const TargetList& targets,
                            const CompileOptions& options, kb::Diagnostics& diagnostics) {
  return plan_project(open_for_planning(chosen, targets, options, diagnostics), chosen.shard,
                      diagnostics);
}

PlannedProject plan_project(OpenedProject opened, const Shard& shard,
                            kb::Diagnostics& diagnostics) {
  Plan plan = shard_of(make_plan(opened.project, opened.options, diagnostics), shard);
  return {std::move(opened.project), std::move(opened.generated), std::move(plan)};
}

BuildResult build_bundle(const PlannedProject& planned, CompileOptions options,
                         const SaveOptions& output, kb::Diagnostics& diagnostics) {
  const Plan& plan = planned.plan;
  kb::guard_outputs(options.outputs({output.path, "bundle"}), planned.inputs());
  options.root = planned.project.root;
  options.generated = planned.generated.folders;
  BuildResult result = {compile_jobs(plan.jobs, options, diagnostics)};
  kb::guard_outputs({{output.path, "bundle"}}, result.report.inputs);
  const auto give_up = [&](const std::string& why) {
    diagnostics.print(kb::Severity::error, kb::Error(why + ", so no bundle was written"));
    return std::move(result);
  };

  const size_t failed = result.report.count(JobResult::Outcome::failed);
  const bool may_lack_rows =
      options.keep_going && diagnostics.strict_severity() != kb::Severity::error;
  if (failed > 0 && (!may_lack_rows || failed == plan.jobs.size())) {
    return give_up(kb::counted(failed, "job") + " failed");
  }
  result.shortcuts = check_shortcuts(plan.jobs, result.report.results, options, diagnostics);
  if (result.shortcuts.differing > 0) {
    return give_up("a shortcut changed the code of " +
                   kb::counted(result.shortcuts.differing, "job"));
  }

  auto [contents, rows_left_out] =
      assemble(plan, result.report.results, may_lack_rows, output.threads, diagnostics);
  if (failed > 0) {
    diagnostics.print(
        kb::Severity::warning,
        kb::Error(fmt::format(
            "{} failed, so the bundle lacks {}", kb::counted(failed, "job"),
            rows_left_out == 0 ? "what they compile" : kb::counted(rows_left_out, "row"))));
  }
  for (const std::string& version : result.report.hip_versions)
    contents.provenance.emplace("hip", version);
  const std::shared_ptr<const Store> cache =
      result.report.cache ? result.report.cache : cache_if_usable(options.cache_dir);
  result.bundle = save_bundle(std::move(contents), output, cache.get(), diagnostics);
  return result;
}

}  // namespace aot
