// The flags of the compile step, for every command that compiles or uses the cache.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "aot/build/compile.h"
#include "aot/cli/flags/command.h"

namespace aot {

struct CompileFlags {
  unsigned jobs = 0;
  bool keep_going = false;
  bool explain = false;
  bool no_pch = false;
  std::optional<std::string> cache_dir;
  std::vector<std::string> compilers;
  std::optional<std::string> launcher;
  std::optional<std::string> timeout;
  std::optional<std::string> memory;
  std::string trace;
  std::string compile_commands;
};

Option cache_dir_flag(CompileFlags& flags);
std::vector<Option> compile_flags(CompileFlags& flags);

// Throws a UsageError for a value that makes no sense.
CompileOptions to_options(const CompileFlags& flags);

}  // namespace aot
