#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "slim/package/group.h"

namespace slim {

// Slims libraries, programs, folders and wheels into `output`, each under its own name. The loose
// files are one group, and come first.
std::vector<InputReport> slim_inputs(const std::vector<std::string>& inputs,
                                     const std::filesystem::path& output, const Settings& settings);

}  // namespace slim
