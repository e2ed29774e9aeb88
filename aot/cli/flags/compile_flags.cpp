#include "aot/cli/flags/compile_flags.h"

#include "aot/cache/named_files.h"
#include "support/host/amounts.h"
#include "support/host/files.h"

namespace aot {
namespace {

std::vector<std::string> parse_launcher(const std::string& text) {
  std::vector<std::string> words = split_words(text);
  const auto program = words.empty()
                           ? std::nullopt
                           : kb::find_program(words.front(), std::filesystem::current_path());
  if (!program)
    throw kb::UsageError("--launcher", kb::quote(text) + " does not start with a program");
  words.front() = *program;
  return words;
}

}  // namespace

Option cache_dir_flag(CompileFlags& flags) {
  return {"--cache-dir", &flags.cache_dir,
          "The cache (default: AITER_AOT_CACHE_DIR, or ~/.cache/aiter-aot)", "DIR"};
}

std::vector<Option> compile_flags(CompileFlags& flags) {
  return {
      {"-j,--jobs", &flags.jobs, "Jobs at once (default: MAX_JOBS, or the usable CPUs)", "N"},
      {"--keep-going", &flags.keep_going, "Leave out the rows or candidates that fail, and go on"},
      cache_dir_flag(flags),
      {"--compiler", &flags.compilers,
       "A HIP compiler or an nvcc; repeat it to name both (default: those installed)", "PATH"},
      {"--launcher", &flags.launcher, "Run each compile through this, such as srun", "COMMAND"},
      {"--memory", &flags.memory, "What running jobs may use together (default: what is free)",
       "SIZE"},
      {"--timeout", &flags.timeout,
       "End a job that takes longer (default: 1h; under a command after --, 24h)", "TIME"},
      {"--explain", &flags.explain, "Say why each job is compiled"},
      {"--no-pch", &flags.no_pch, "Run one ordinary command for each job"},
      {"--trace", &flags.trace, "Write a timeline for ui.perfetto.dev", "FILE"},
      {"--compile-commands", &flags.compile_commands, "Write a compile_commands.json", "FILE"},
  };
}

CompileOptions to_options(const CompileFlags& flags) {
  CompileOptions options{.toolchain = {.use_pch = !flags.no_pch},
                         .cache_dir = flags.cache_dir,
                         .jobs = flags.jobs,
                         .keep_going = flags.keep_going,
                         .explain = flags.explain,
                         .trace = flags.trace,
                         .compile_commands = flags.compile_commands};
  for (const std::string& compiler : flags.compilers) {
    std::optional<std::filesystem::path>& chosen = options.toolchain.slot_for(compiler);
    if (chosen) throw kb::UsageError("--compiler", "name at most one HIP compiler and one nvcc");
    chosen = compiler;
  }
  if (flags.launcher) options.launcher = parse_launcher(*flags.launcher);
  if (flags.memory) options.memory = kb::parse_size("--memory", *flags.memory);
  if (flags.timeout) options.timeout = kb::parse_duration("--timeout", *flags.timeout);
  return options;
}

}  // namespace aot
