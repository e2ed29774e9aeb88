#include <memory>

#include <fmt/core.h>

#include "aot/cli/commands/commands.h"
#include "aot/manifest/embedded.h"

namespace aot {

Command completion_command() {
  const auto shell = std::make_shared<std::string>();
  return {.name = "completion",
          .summary = "Print the script that completes commands, flags, targets and ops in a shell",
          .examples = {"completion bash >~/.local/share/bash-completion/completions/aiter-aot",
                       "completion fish >~/.config/fish/completions/aiter-aot.fish"},
          .options = {{.names = "SHELL",
                       .value = shell.get(),
                       .help = "The shell",
                       .required = true,
                       .choices = {"bash", "zsh", "fish"}}},
          .run = [shell](kb::Diagnostics& /*diagnostics*/) {
            fmt::print("{}", embedded_file("packaging/completion/aiter-aot." + *shell));
            return Exit::done;
          }};
}

}  // namespace aot
