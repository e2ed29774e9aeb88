// Loose files and folders: all that they hold is written again below the output folder.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "slim/package/group.h"

namespace slim {

constexpr std::string_view runtime_folder = "kbslim";

// Its name in the output. "." and "lib/" have one too.
std::filesystem::path name_of(const std::filesystem::path& input);

// Throws a UsageError if writing there would change one of the `inputs`, also through a link.
void guard_inputs(const std::filesystem::path& written, const std::vector<std::string>& inputs);

InputReport slim_loose_files(std::vector<std::string> files, const std::filesystem::path& output,
                             const Settings& settings);
InputReport slim_folder(const std::filesystem::path& folder, const std::filesystem::path& output,
                        const Settings& settings, const std::vector<std::string>& inputs);

}  // namespace slim
