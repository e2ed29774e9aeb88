#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "slim/package/group.h"

namespace slim {

// Writes a wheel of the same name into `output`, and after --split one for each arch. None of them
// may replace one of the `inputs`.
InputReport slim_wheel(const std::string& wheel, const std::filesystem::path& output,
                       const Settings& settings, const std::vector<std::string>& inputs);

}  // namespace slim
