#include <memory>

#include <fmt/core.h>

#include "aot/cli/commands/commands.h"
#include "loader/format/bundle_file.h"
#include "support/host/amounts.h"

namespace aot {

Command verify_command() {
  const auto path = std::make_shared<std::string>();
  return {
      .name = "verify",
      .summary = "Check every byte, row and object of a bundle",
      .examples = {"verify builtin.kbundle"},
      .options = {{.names = "FILE", .value = path.get(), .help = "The bundle", .required = true}},
      .run =
          [path](kb::Diagnostics& diagnostics) {
            const kb::BundleFile file(*path);
            kb::verify(file);
            if (file.project_id().is_shard()) {
              diagnostics.warning(*path,
                                  "this is one part of a build: " + kb::quote(file.project()));
            }
            fmt::print("{}: sound; {} and {}\n", kb::printable(*path),
                       kb::counted(file.op_names().size(), "op"),
                       kb::counted(file.objects().size(), "object"));
            return Exit::done;
          },
  };
}

}  // namespace aot
