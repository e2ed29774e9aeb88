// Every command. Each is defined in the file of its name, and main.cpp lists them for the help.
#pragma once

#include "aot/cli/flags/command.h"

namespace aot {

Command build_command();
Command cc_command();
Command targets_command();
Command lookup_command();
Command coverage_command();
Command tune_command();
Command pack_command();
Command slim_command();
Command extract_command();
Command export_command();
Command list_command();
Command verify_command();
Command prune_command();
Command merge_command();
Command diff_command();
Command cache_command();
Command stubs_command();
Command wheel_command();
Command doctor_command();
Command completion_command();

}  // namespace aot
