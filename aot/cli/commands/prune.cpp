#include "bundler/edit/prune.h"

#include <memory>

#include "aot/cli/commands/commands.h"
#include "aot/cli/flags/write_flags.h"
#include "aot/plan/targets.h"
#include "bundler/input/reader.h"

namespace aot {
namespace {

struct PruneFlags {
  std::string path;
  std::string targets;
  OutputFlags output;
};

Exit run_prune(const PruneFlags& flags) {
  const bundler::Selection selection = {parse_gpu_list(flags.targets)};
  flags.output.size_cap();
  refuse_to_replace(flags.output.path, flags.path);
  bundler::Contents contents = bundler::read_contents(flags.path);
  bundler::prune(contents, selection, flags.path);
  save_and_report(contents, flags.output);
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
      .run = [flags] { return run_prune(*flags); },
  };
}

}  // namespace aot
