// Answers the scripts in packaging/completion from the same table as the parser and the help, so a
// script that a user has saved stays right after an upgrade.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "aot/cli/flags/command.h"

namespace aot {

constexpr std::string_view complete_command = "__complete";

// Prints what the last of `words` could become, one a line, with a tab before any description. It
// prints nothing where a file is wanted.
void print_completions(std::span<const Command> commands, std::span<const std::string> words);

}  // namespace aot
