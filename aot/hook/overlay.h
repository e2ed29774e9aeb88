// A build that runs $ROCM_HOME/bin/hipcc has no variable for a launcher. It is given a folder that
// mirrors the real one with links, and whose compilers are scripts that call `aiter-aot cc`.
#pragma once

#include <string>

namespace aot {

// Mirrors the folder above `programs`. The result has the same name for `programs`, and a ".path"
// with hipcc alone. It stays in the cache, since build systems remember such paths.
std::string make_overlay(const std::string& programs, const std::string& launcher,
                         const std::string& cache_folder);

// For a POSIX shell, and for Ninja's rules, which go through one. Throws if they cannot take it.
std::string quoted_for_shell(const std::string& path);

}  // namespace aot
