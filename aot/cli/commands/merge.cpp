#include "bundler/edit/merge.h"

#include <algorithm>
#include <memory>

#include "aot/cli/commands/commands.h"
#include "aot/cli/flags/write_flags.h"
#include "bundler/input/reader.h"
#include "loader/format/bundle_file.h"
#include "support/host/output_guard.h"

namespace aot {
namespace {

struct MergeFlags {
  std::vector<std::string> paths;
  OutputFlags output;
};

// The output may be one of the inputs: it holds all of that input, and replaces it atomically.
Exit run_merge(const MergeFlags& flags, kb::Diagnostics& diagnostics) {
  flags.output.size_cap();
  kb::guard_outputs({{flags.output.path, "bundle"}}, {});
  std::vector<bundler::MergeInput> inputs;
  inputs.reserve(flags.paths.size());
  for (const std::string& path : flags.paths)
    inputs.push_back({path, bundler::read_contents(path)});
  save_and_report(bundler::merge(inputs), flags.output, diagnostics);
  const uint32_t version = kb::BundleFile(flags.output.path).version();
  const auto is_older = [&](const auto& input) { return input.contents.format_version < version; };
  if (!flags.output.format_version && std::ranges::all_of(inputs, is_older)) {
    diagnostics.note(
        "the result has a newer format than its inputs; servers with kbundle 0.1.0 need "
        "--format-version 1");
  }
  return Exit::done;
}

}  // namespace

Command merge_command() {
  const auto flags = std::make_shared<MergeFlags>();
  return {
      .name = "merge",
      .summary = "Join bundles into one, and refuse those that conflict",
      .examples = {"merge gfx942.kbundle gfx950.kbundle -o all.kbundle"},
      .options = with_output_flags(
          {{.names = "FILE", .value = &flags->paths, .help = "The bundles", .required = true}},
          flags->output),
      .run = [flags](kb::Diagnostics& diagnostics) { return run_merge(*flags, diagnostics); },
  };
}

}  // namespace aot
