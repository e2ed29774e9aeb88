#include <memory>

#include <fmt/core.h>

#include "aot/cli/commands/commands.h"
#include "aot/cli/flags/write_flags.h"
#include "bundler/input/reader.h"
#include "loader/format/bundle_file.h"
#include "support/host/amounts.h"
#include "support/host/limits.h"

namespace aot {
namespace {

struct VerifyFlags : WriteFlags {
  std::string path;
};

Exit run_verify(const VerifyFlags& flags, kb::Diagnostics& diagnostics) {
  const bundler::ResourceLimits limits = flags.limits();
  const kb::BundleFile file(flags.path);
  kb::verify(file);
  if (limits.any()) {
    bundler::check_resources(bundler::read_contents(flags.path), limits, kb::usable_threads(0),
                             flags.path);
  }
  if (file.project_id().is_shard())
    diagnostics.warning(flags.path, "this is one part of a build: " + kb::quote(file.project()));
  fmt::print("{}: sound; {} and {}\n", kb::printable(flags.path),
             kb::counted(file.op_names().size(), "op"),
             kb::counted(file.objects().size(), "object"));
  return Exit::done;
}

}  // namespace

Command verify_command() {
  const auto flags = std::make_shared<VerifyFlags>();
  std::vector<Option> options = limit_options(*flags);
  options.push_back(
      {.names = "FILE", .value = &flags->path, .help = "The bundle", .required = true});
  return {.name = "verify",
          .summary = "Check every byte, row and object of a bundle",
          .examples = {"verify builtin.kbundle", "verify builtin.kbundle --max-spills 0"},
          .options = options,
          .run = [flags](kb::Diagnostics& diagnostics) { return run_verify(*flags, diagnostics); }};
}

}  // namespace aot
