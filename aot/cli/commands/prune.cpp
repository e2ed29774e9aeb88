#include "bundler/edit/prune.h"

#include <memory>

#include "aot/cli/commands/commands.h"
#include "aot/cli/flags/write_flags.h"
#include "aot/plan/targets.h"
#include "bundler/input/reader.h"
#include "support/host/output_guard.h"

namespace aot {
namespace {

struct PruneFlags {
  std::string path;
  std::string targets;
  OutputFlags output;
};

Exit run_prune(const PruneFlags& flags, kb::Diagnostics& diagnostics) {
  const bundler::Selection selection = {parse_gpu_list(flags.targets, diagnostics)};
  flags.output.size_cap();
  kb::guard_outputs({{flags.output.path, "bundle"}}, {flags.path});
  bundler::Contents contents = bundler::read_contents(flags.path);
  bundler::prune(contents, selection, flags.path);
  save_and_report(std::move(contents), flags.output, diagnostics);
  return Exit::done;
}

}  // namespace

Command prune_command() {
  const auto flags = std::make_shared<PruneFlags>();
  return {
      .name = "prune",
      .summary = "Cut a bundle down to fewer targets, with no compiler",
      .examples = {"prune builtin.kbundle --targets gfx950:256 -o mi355x.kbundle"},
      .options = with_output_flags(
          {{.names = "FILE", .value = &flags->path, .help = "The bundle", .required = true},
           {"--targets", &flags->targets, "The targets to keep", "LIST", true}},
          flags->output),
      .run = [flags](kb::Diagnostics& diagnostics) { return run_prune(*flags, diagnostics); },
  };
}

}  // namespace aot
