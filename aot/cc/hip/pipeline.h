// The steps that clang's driver would run for a HIP command. We run those same steps, so flags mean
// just what they do to the driver, and to whatever wraps it.
#pragma once

#include <optional>

#include "aot/cc/command/invocation.h"
#include "aot/toolchain/clang_steps.h"

namespace aot::cc {

struct Pass {
  enum class Depfile { none, with_system_headers, without_them };

  std::string name;  // the target ID, or "host"
  Steps steps;       // the compiler, and for a device the linker; they write no depfile
  Depfile depfile = Depfile::none;

  bool is_host() const { return name == "host"; }
  std::string output() const { return *value_of(steps.back(), "-o"); }
};

struct Pipeline {
  std::string messages;  // of the driver
  std::vector<std::string> config_files;
  std::vector<Pass> passes;  // the host's is the last
  Arguments bundler;
  std::string fat_binary;  // where the bundler writes it
};

// From what -### prints. Nothing unless the steps are a pass for each device, the bundler, and the
// host's pass, for this source and output.
std::optional<Pipeline> parse_pipeline(std::string_view listing, const Invocation& invocation);

// The compiler's step, made to do something else, such as -E.
Arguments with_action(Arguments step, const std::string& action, const std::string& output,
                      const Arguments& more_flags = {});

bool has_debug_info(const Arguments& step);

}  // namespace aot::cc
