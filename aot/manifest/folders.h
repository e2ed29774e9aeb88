// [folders]: names for folders whose place differs from one root to another.
#pragma once

#include <filesystem>

#include "aot/manifest/toml.h"
#include "support/host/diagnostics.h"

namespace aot {

// Gives each {folders.NAME} in the manifest the first of its paths that `root` has. Where an
// optional folder is absent, the objects, tables and providers that name it are left out.
void place_folders(TomlValue& manifest, const std::filesystem::path& root,
                   kb::Diagnostics& diagnostics);

}  // namespace aot
