#include <memory>

#include "aot/cli/commands/commands.h"
#include "aot/cli/flags/write_flags.h"
#include "aot/plan/targets.h"
#include "aot/report/slim_report.h"
#include "aot/schedule/step_meter.h"
#include "slim/package/inputs.h"

namespace aot {
namespace {

// In the order of slim::ModeFlag.
const std::vector<std::string> mode_names = {"auto", "lazy", "eager", "prune"};

struct SlimFlags {
  std::vector<std::string> inputs;
  std::string folder;
  std::optional<std::string> targets;
  std::string mode = "auto";
  WriteFlags write;
  unsigned threads = 0;
  bool split = false;
  bool json = false;
};

Exit run_slim(const SlimFlags& flags, kb::Diagnostics& diagnostics) {
  const auto mode =
      static_cast<slim::ModeFlag>(std::ranges::find(mode_names, flags.mode) - mode_names.begin());
  if (flags.split && mode == slim::ModeFlag::prune) {
    throw kb::UsageError("--split moves code out of the files, which --mode prune does not");
  }
  if (flags.folder.empty()) throw kb::UsageError("-o is empty; name a folder");
  const SaveOptions options = flags.write.to_options(flags.folder, flags.threads);
  const slim::Request request = {parse_gpu_list(flags.targets, diagnostics), mode, flags.split};
  std::vector<slim::InputReport> reports;
  {
    StepMeter meter(diagnostics);
    reports =
        slim::slim_inputs(flags.inputs, flags.folder,
                          {request, options.compression.value_or(bundler::Compression::balanced),
                           options.threads, std::ref(meter), &diagnostics});
  }
  diagnostics.checkpoint();
  if (flags.json) {
    print_json(
        [&](Json& json) { json.object([&] { write_slim_report(json, reports, request.gpus); }); });
  } else {
    print_slim_text(reports);
  }
  return Exit::done;
}

}  // namespace

Command slim_command() {
  const auto flags = std::make_shared<SlimFlags>();
  return {
      .name = "slim",
      .summary = "Shrink finished GPU libraries, programs and wheels to the targets that you name",
      .examples = {"slim librocsparse.so.0 --targets gfx90a:xnack- -o slim",
                   "slim demo-1.0-py3-none-any.whl --targets \"gfx942;sm_90\" --split -o dist",
                   "slim install --targets gfx1100 --mode prune -o slim"},
      .options = {{.names = "INPUT",
                   .value = &flags->inputs,
                   .help = "Libraries, programs, folders or wheels",
                   .required = true},
                  {"-o,--output", &flags->folder, "The folder to write to", "DIR", true},
                  {"--targets", &flags->targets, "Keep only the code that these GPUs can run",
                   "LIST"},
                  {.names = "--mode",
                   .value = &flags->mode,
                   .help = "When code is decoded; auto is as lazy as is known to be safe",
                   .choices = mode_names},
                  {"--split", &flags->split,
                   "A bundle for each arch, and for a wheel, a wheel for each"},
                  compression_option(flags->write),
                  {"-j,--jobs", &flags->threads, "Threads to pack with", "N"},
                  json_option(flags->json)},
      .run = [flags](kb::Diagnostics& diagnostics) { return run_slim(*flags, diagnostics); },
  };
}

}  // namespace aot
