// Where a ROCm install is, and where its parts lie in each layout: AMD's packages, TheRock's
// archives, ROCm's pip packages and conda's.
#pragma once

#include <optional>
#include <string>

namespace aot {

struct Rocm {
  std::string root;     // empty if there is none
  std::string warning;  // set if a variable names a folder that is no ROCm

  // The one that `compiler` is part of, else that of ROCM_PATH or ROCM_HOME, else that of the
  // active Python environment, else that of hipcc on the PATH, else /opt/rocm. `compiler` may be
  // empty.
  static Rocm find(const std::string& compiler);

  std::optional<std::string> clang() const;
  std::string device_libraries() const;  // their folder; empty if there are none
  std::string hip_version() const;       // "6.4", as its headers say; empty if they do not
  bool has_version_file() const;
};

}  // namespace aot
