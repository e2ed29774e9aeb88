#include "bundler/edit/extract.h"

#include <memory>

#include <fmt/core.h>

#include "aot/cli/commands/commands.h"
#include "aot/plan/targets.h"
#include "support/host/amounts.h"
#include "support/host/limits.h"
#include "support/text.h"

namespace aot {
namespace {

struct ExtractFlags {
  std::string path;
  std::string folder;
  std::optional<std::string> targets;
  std::string format = "code-object";
};

Exit run_extract(const ExtractFlags& flags, kb::Diagnostics& diagnostics) {
  const bundler::Selection selection = {parse_gpu_list(flags.targets, diagnostics)};
  if (flags.folder.empty()) throw kb::UsageError("--output", "the folder's name is empty");
  const kb::BundleFile file(flags.path);
  const std::vector<kb::TargetId> ids = file.objects().target_ids();
  for (const kb::Gpu& gpu : selection.gpus) {
    if (std::ranges::none_of(ids, [&](const auto& id) { return bundler::runs_on(id, gpu); })) {
      throw kb::Error(flags.path,
                      fmt::format("the bundle has no object for {}; it has {}", gpu.str(),
                                  ids.empty() ? "none" : kb::join(ids, ", ", &kb::TargetId::str)));
    }
  }
  const auto format = flags.format == "offload-bundle" ? bundler::ExtractFormat::offload_bundle
                                                       : bundler::ExtractFormat::code_object;
  const bundler::Extracted extracted =
      bundler::extract_objects(file, selection, format, flags.folder, kb::usable_threads(0));
  fmt::print("{}: {} in {}\n", kb::printable(flags.folder),
             kb::counted(extracted.objects, "object"), kb::counted(extracted.files, "file"));
  return Exit::done;
}

}  // namespace

Command extract_command() {
  const auto flags = std::make_shared<ExtractFlags>();
  return {
      .name = "extract",
      .summary = "Write a bundle's objects as files",
      .examples = {"extract asm.kbundle -o objects --targets gfx950",
                   "extract asm.kbundle -o fat --format offload-bundle"},
      .options = {{.names = "FILE", .value = &flags->path, .help = "The bundle", .required = true},
                  {"-o,--output", &flags->folder, "The folder to write into", "DIR", true},
                  {"--targets", &flags->targets, "Only the code that these GPUs can run", "LIST"},
                  {.names = "--format",
                   .value = &flags->format,
                   .help = "DIR/<arch>/<name> for each object, or DIR/<name> for all arches",
                   .choices = {"code-object", "offload-bundle"}}},
      .run = [flags](kb::Diagnostics& diagnostics) { return run_extract(*flags, diagnostics); },
  };
}

}  // namespace aot
