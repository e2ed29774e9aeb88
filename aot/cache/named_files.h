// A depfile lists headers, and none of the files that flags name: response and configuration
// files, linker scripts, profiles. No list of such flags would stay complete, so any part of a flag
// that is the name of a file counts as read, and so does all that a text file among those names.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "aot/cache/inputs.h"

namespace aot {

// For flags as a user wrote them. The file of --config is also looked for in `config_folders`.
Reads files_named_by_flags(std::span<const std::string> flags, const std::string& root,
                           const std::vector<std::string>& config_folders = {});

// For the flags that a driver passed to one of its tools. The driver has chosen among the folders
// already, so only files count, and none below `scratch`.
Reads files_named_by_step(std::span<const std::string> flags, const std::string& root,
                          const std::string& scratch);

// Quotes group words as in a shell, and nothing is expanded.
std::vector<std::string> split_words(std::string_view text);

}  // namespace aot
