#include "aot/cli/flags/project_flags.h"

#include <fmt/core.h>

#include "aot/build/generate.h"
#include "aot/messages.h"
#include "support/text.h"

namespace aot {
namespace {

Project choose_project(const ProjectFlags& flags, const CompileOptions& options,
                       kb::Diagnostics& diagnostics) {
  if (flags.preset) {
    if (flags.manifest) throw kb::UsageError("give a manifest or --preset, not both");
    if (!flags.root) throw kb::UsageError("--preset aiter needs --root, a checkout of ROCm/aiter");
    return open_aiter_preset(*flags.root, diagnostics);
  }
  if (flags.manifest) return open_project(*flags.manifest, flags.root, diagnostics);
  if (std::filesystem::exists(std::filesystem::symlink_status("aot.toml"))) {
    print_note("using aot.toml in the current folder");
    return open_project("aot.toml", flags.root, diagnostics);
  }
  if (flags.root) throw kb::UsageError("--root goes with a manifest or with --preset");
  print_note("there is no aot.toml here, so this is the built-in project");
  return open_built_in_project(cache_folder(options), diagnostics);
}

Profile choose_profile(const ProjectFlags& flags, const Manifest& manifest) {
  const std::string name =
      flags.profile.value_or(kb::environment("PREBUILD_KERNELS").value_or("0"));
  if (name == "0") return {};
  if (const auto found = manifest.profiles.find(name); found != manifest.profiles.end()) {
    return found->second;
  }
  std::string known = "0 (everything)";
  for (const auto& [other, profile] : manifest.profiles) known += ", " + other;
  throw kb::UsageError(flags.profile ? "--profile" : "PREBUILD_KERNELS",
                       fmt::format("the project '{}' has no profile {}; it has {}", manifest.name,
                                   kb::quote(name), known));
}

}  // namespace

std::vector<Option> project_flags(ProjectFlags& flags) {
  return {
      {.names = "--preset",
       .value = &flags.preset,
       .help = "A ready manifest, in place of your own",
       .choices = {"aiter"}},
      {"--root", &flags.root, "Where the manifest's paths start", "DIR"},
      {"--targets", &flags.targets, "Such as \"gfx942:304;gfx950:256\", native or all", "T"},
      {"--profile", &flags.profile, "Only this profile's ops; PREBUILD_KERNELS sets it too", "P"},
      {"--overlay", &flags.overlays,
       "Your own tables, which win over the project's; may be repeated", "[OP=]PATH"},
      {"--strict", &flags.strict, "Fail on duplicate rows, and on a target with no tuned rows"},
  };
}

PlannedProject plan_project(const ProjectFlags& flags, const TargetList& targets,
                            const CompileOptions& options) {
  kb::Diagnostics diagnostics(print_diagnostic, flags.strict);
  Project project = choose_project(flags, options, diagnostics);
  const Profile profile = choose_profile(flags, project.manifest);
  project = run_generate_steps(std::move(project), options, diagnostics);
  Plan plan = make_plan(project,
                        {.targets = targets,
                         .profile = profile,
                         .overlays = flags.overlays,
                         .keep_going = options.keep_going,
                         .threads = usable_threads(options.jobs)},
                        diagnostics);
  return {std::move(project), std::move(plan)};
}

}  // namespace aot
