#pragma once

#include <filesystem>
#include <optional>

#include "support/host/diagnostics.h"

namespace aot {

// `chosen`, else AITER_AOT_CACHE_DIR, else aiter-aot in XDG_CACHE_HOME or in ~/.cache. If the user
// chose none and that one cannot be written to, warns and takes one in TMPDIR. Makes the folder.
std::filesystem::path cache_folder(std::optional<std::filesystem::path> chosen,
                                   kb::Diagnostics& diagnostics);

}  // namespace aot
