// Files for other tools.
#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "aot/build/cached_toolchain.h"
#include "aot/schedule/progress.h"

namespace aot {

// In the Trace Event format, which ui.perfetto.dev opens.
void write_trace(const std::filesystem::path& path, std::span<const Progress::Span> spans);

void write_compile_commands(const std::filesystem::path& path, const std::string& root,
                            std::span<const Job> jobs, const Toolchains& toolchains);

}  // namespace aot
