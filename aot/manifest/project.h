// A manifest with the folder that its paths start from, wherever it came from.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "aot/manifest/manifest.h"

namespace aot {

struct Project {
  Manifest manifest;
  std::filesystem::path root;
  std::filesystem::path manifest_path;  // empty for the preset
  std::string manifest_text;

  // As the user can open it from the current folder.
  std::string path_of(const std::string& file) const;
};

// `path` may be a folder that holds aot.toml.
Project open_project(std::filesystem::path path, const std::optional<std::string>& root,
                     kb::Diagnostics& diagnostics);

// Compilers read files, so the project is first written out below `cache_folder`.
Project open_built_in_project(const std::filesystem::path& cache_folder,
                              kb::Diagnostics& diagnostics);

Project open_aiter_preset(const std::filesystem::path& root, kb::Diagnostics& diagnostics);

}  // namespace aot
