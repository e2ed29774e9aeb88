#include <memory>

#include "aot/cli/commands/commands.h"
#include "aot/cli/flags/write_flags.h"
#include "aot/plan/targets.h"
#include "bundler/input/inputs.h"
#include "bundler/jit/caches.h"
#include "support/host/amounts.h"
#include "support/host/limits.h"
#include "support/host/output_guard.h"

namespace aot {
namespace {

struct PackFlags {
  std::vector<std::string> inputs;
  std::optional<std::string> targets;
  OutputFlags output;
};

Exit run_pack(const PackFlags& flags, kb::Diagnostics& diagnostics) {
  const bundler::Selection selection = {parse_gpu_list(flags.targets, diagnostics)};
  flags.output.size_cap();
  kb::guard_outputs({{flags.output.path, "bundle"}}, flags.inputs);

  const unsigned threads = kb::usable_threads(flags.output.threads);
  std::vector<bundler::InputFile> files = bundler::list_inputs(flags.inputs);
  bundler::JitEntries cached = bundler::take_jit_entries(files, selection, threads);
  for (const kb::Error& warning : cached.warnings)
    diagnostics.report(kb::Severity::warning, warning);
  bundler::FoundObjects found = bundler::find_objects(files, selection, threads, diagnostics);
  std::ranges::move(cached.objects, std::back_inserter(found.objects));
  std::ranges::move(cached.files, std::back_inserter(found.files));
  kb::guard_outputs({{flags.output.path, "bundle"}}, {found.files.begin(), found.files.end()});
  diagnostics.checkpoint();
  if (found.other_files != 0) {
    diagnostics.note("passed over " + kb::counted(found.other_files, "other file"));
  }
  if (found.objects.empty()) {
    throw kb::Error("the inputs hold no code object" +
                    (flags.targets ? " for " + kb::quote(*flags.targets) : ""));
  }
  if (std::ranges::all_of(found.objects, &bundler::Object::is_member)) {
    diagnostics.warning("", "the inputs hold a JIT's other files, but no kernel");
  }
  for (const kb::Gpu& gpu : selection.gpus) {
    const auto suits = [&](const auto& object) { return bundler::runs_on(object.target, gpu); };
    if (std::ranges::none_of(found.objects, suits)) {
      diagnostics.warning("--targets", "the inputs hold no code object for " + gpu.str());
    }
  }
  save_and_report({.objects = std::move(found.objects)}, flags.output, diagnostics);
  return Exit::done;
}

}  // namespace

Command pack_command() {
  const auto flags = std::make_shared<PackFlags>();
  return {
      .name = "pack",
      .summary = "Pack code objects, offload bundles, fat libraries and JIT caches into a bundle",
      .examples = {"pack hsa/gfx942 hsa/gfx950 -o asm.kbundle",
                   "pack librocrand.so.1 --targets gfx90a:xnack- -o rocrand.kbundle",
                   "pack ~/.triton/cache --targets gfx942:304 -o jit.kbundle",
                   "pack kernels --compression smallest --max-size 2MB -o kernels.kbundle"},
      .options = with_output_flags(
          {{.names = "INPUT",
            .value = &flags->inputs,
            .help = "Files or folders",
            .required = true},
           {"--targets", &flags->targets, "Keep only the code that these GPUs can run", "LIST"}},
          flags->output),
      .run = [flags](kb::Diagnostics& diagnostics) { return run_pack(*flags, diagnostics); },
  };
}

}  // namespace aot
