#include "aot/hook/hooked_build.h"

#include "aot/cache/folder.h"
#include "aot/hook/named_units.h"
#include "aot/hook/summary.h"
#include "aot/hook/variables.h"
#include "support/host/files.h"
#include "support/host/usage_error.h"

namespace aot {
namespace {

// The manifest is optional here, and the built-in project has no build of its own.
NamedUnits read_units(const ProjectOptions& chosen, const TargetList& list,
                      const CompileOptions& options, HookedBuild& build,
                      kb::Diagnostics& diagnostics) {
  build.targets = list.targets;
  if (!chosen.manifest && !chosen.preset && !kb::is_file("aot.toml")) {
    if (chosen.root || chosen.profile || !chosen.overlays.empty())
      throw kb::UsageError("--root, --profile and --overlay go with a manifest or with --preset");
    if (list.all) throw kb::UsageError("'all' stands for the tables' targets, so name a manifest");
    return {};
  }
  const OpenedProject opened = open_for_planning(chosen, list, options, diagnostics);
  const ProjectTables tables = read_project_tables(opened.project, opened.options, diagnostics);
  build.targets = tables.resolve(list);
  return name_units(opened.project, tables, build.targets);
}

cc::Settings settings_for(const std::set<kb::Target>& targets, const CompileOptions& options,
                          kb::Diagnostics& diagnostics) {
  cc::Settings settings = {.cache_dir = cache_folder(options.cache_dir, diagnostics),
                           .jobs = options.jobs,
                           .memory = options.memory,
                           .timeout = options.timeout,
                           .use_pch = options.toolchain.use_pch,
                           .checked_commands = options.checked_jobs};
  for (const kb::Target& target : targets) settings.arches.insert(target.arch);
  settings.project = Fields(kb::real_path("."), settings.arches).id();
  return settings;
}

void export_variables(const Variables& variables) {
  for (const auto& [name, value] : variables)
    value.empty() ? unsetenv(name.c_str()) : setenv(name.c_str(), value.c_str(), 1);
}

}  // namespace

HookedBuild run_hooked_build(const Arguments& command, const ProjectOptions& chosen,
                             const TargetList& targets, const CompileOptions& options,
                             bool keeps_output_free, kb::Diagnostics& diagnostics) {
  RemoteSettings::from_environment();  // so that a bad setting is one error, and not each unit's
  HookedBuild build;
  const NamedUnits units = read_units(chosen, targets, options, build, diagnostics);
  cc::Settings settings = settings_for(build.targets, options, diagnostics);
  // While it is open, no trim runs. Its scratch files go with it, or else with the next build.
  const Store store(*settings.cache_dir);
  settings.build_folder = store.scratch() + "build";

  export_variables(hook_variables(settings));
  export_variables(target_variables(build.targets, settings.build_folder));
  export_variables({{cc::build_variable, settings.build_folder}});
  if (options.jobs != 0) export_variables({{"MAX_JOBS", std::to_string(options.jobs)}});
  settings.save();
  if (!units.rules.empty()) units.rules.save(settings);

  const Seconds start = cc::steady_time();
  std::fflush(stdout);
  build.status = kb::run_attached(command, keeps_output_free);
  summarize(cc::Journal::read(settings), start, units, options, build, diagnostics);
  return build;
}

}  // namespace aot
