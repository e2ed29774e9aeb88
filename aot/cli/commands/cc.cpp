#include <memory>

#include "aot/cc/launcher.h"
#include "aot/cli/commands/commands.h"
#include "aot/cli/flags/compile_flags.h"
#include "aot/plan/targets.h"
#include "support/host/amounts.h"

namespace aot {
namespace {

struct CcFlags {
  CompileFlags compile;
  std::optional<std::string> targets;
  bool checks_shortcuts = false;
  std::optional<std::vector<std::string>> command;
};

Exit run_cc(const CcFlags& flags, kb::Diagnostics& diagnostics) {
  if (!flags.command || flags.command->empty())
    throw kb::UsageError("name a compiler and its arguments, as in: aiter-aot cc hipcc -c k.hip");
  const std::optional<cc::Settings> of_build = cc::Settings::of_running_build();
  cc::Settings settings = of_build.value_or(cc::Settings());
  if (flags.targets || !of_build) settings.arches = named_arches(flags.targets, diagnostics);
  if (flags.compile.cache_dir) settings.cache_dir = flags.compile.cache_dir;
  if (flags.compile.jobs != 0) settings.jobs = flags.compile.jobs;
  if (flags.compile.memory) settings.memory = kb::parse_size("--memory", *flags.compile.memory);
  if (flags.checks_shortcuts) settings.checked_commands = SIZE_MAX;
  settings.use_pch &= !flags.compile.no_pch;
  settings.explain = flags.compile.explain;
  return static_cast<Exit>(cc::launch(*flags.command, settings, diagnostics));
}

}  // namespace

Command cc_command() {
  const auto flags = std::make_shared<CcFlags>();
  return {.name = "cc",
          .summary = "Run one clang, hipcc or nvcc command for only the targets, through the cache",
          .examples = {"cc --targets gfx942 hipcc --offload-arch=gfx90a,gfx942 -c k.hip -o k.o",
                       "cc --explain nvcc -arch=sm_90 -c k.cu -o k.o"},
          .options = {{"--targets", &flags->targets,
                       "By default AITER_GPU_TARGETS, GPU_ARCHS, or the command's own", "T"},
                      cache_dir_flag(flags->compile),
                      {"-j,--jobs", &flags->compile.jobs,
                       "Passes at once, of all launchers together", "N"},
                      {"--memory", &flags->compile.memory, "What they may use together", "SIZE"},
                      {"--explain", &flags->compile.explain, "Say why each pass is compiled"},
                      {"--no-pch", &flags->compile.no_pch, "Use no precompiled header"},
                      {"--check-shortcuts", &flags->checks_shortcuts,
                       "Run the plain command too, and fail if the code differs"}},
          .run = [flags](kb::Diagnostics& diagnostics) { return run_cc(*flags, diagnostics); },
          .rest = &flags->command};
}

}  // namespace aot
