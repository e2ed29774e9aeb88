#include <memory>

#include <fmt/core.h>

#include "aot/cli/commands/commands.h"
#include "aot/cli/flags/project_flags.h"

namespace aot {

Command targets_command() {
  const auto flags = std::make_shared<ProjectFlags>();
  std::vector<Option> options = project_flags(*flags);
  options.push_back({"MANIFEST", &flags->manifest, "The project whose tables `all` stands for"});
  return {.name = "targets",
          .summary = "Print the targets that a build would be for",
          .examples = {"targets", "targets --targets \"gfx942;gfx950:128\"",
                       "targets --targets all --preset aiter --root aiter"},
          .options = options,
          .run = [flags](kb::Diagnostics& diagnostics) {
            diagnostics.set_strict(flags->strict);
            TargetList list = resolve_targets(flags->targets, diagnostics);
            if (list.all) {
              list.targets = plan_project(*flags, list, {}, diagnostics).plan.contents.targets;
            }
            for (const kb::Target& target : list.targets) fmt::print("{}\n", target.str());
            return Exit::done;
          }};
}

}  // namespace aot
