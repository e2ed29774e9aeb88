// Finds a compiler for HIP, and the headers and device libraries that go with it. Nothing is run to
// find out, so a wrapper given as the compiler sees each job once, and nothing else.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "aot/cache/store.h"
#include "aot/job/job.h"
#include "aot/toolchain/rocm.h"

namespace aot {

struct HipInstall {
  std::string compiler;   // as it is to be run
  bool is_clang = false;  // and not some program that stands in front of one
  Rocm rocm;
  std::string device_libraries;  // their folder; empty where clang is left to find them

  // `asked`, else ROCm's clang, else clang-22. Throws if there is none.
  static HipInstall find(const std::optional<std::filesystem::path>& asked);

  std::string describe() const;
  std::string home() const;

  // The flags that variables and wrapper scripts add, or bring in from configuration files.
  Arguments hidden_flags() const;
  std::vector<std::string> config_folders() const;

  // With the ROCm that a --rocm-path among the flags names, if there is one.
  HipInstall named_by(const Arguments& user_flags) const;

  // `user_flags`, amid what makes ordinary HIP compile for `arch`.
  Arguments flags(const std::string& arch, const Arguments& user_flags) const;

  // Changes with the compiler's bytes and with whatever else steers it, and not with its path.
  Id identity(const Store& store) const;
};

// A program and, if it is a script, the compilers that it names and whatever it hands over to with
// `exec`. Which program a name leads to can change while the script does not.
std::vector<std::string> programs_behind(const std::string& program);

// A program's real path, and those of the LLVM libraries that it is likely to load.
std::vector<std::string> files_of_program(const std::string& program);

}  // namespace aot
