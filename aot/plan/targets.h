// Which targets a command works on: what was asked for, by flag, by variable or by the active GPU.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "loader/gpu/target.h"
#include "support/host/diagnostics.h"

namespace aot {

struct TargetList {
  std::set<kb::Target> targets;
  bool all = false;  // also every target that the input names
};

// Reads "gfx942:304;gfx950", "native" and "all". A bare arch gets its default CU count.
// Throws a UsageError at `source` that names a malformed entry.
TargetList parse_target_list(std::string_view list, const std::string& source,
                             kb::Diagnostics& diagnostics);

// The --targets of the commands that pick from finished code. An entry may set xnack and sramecc,
// and need not have a CU count. The result is empty for "all", and with no flag.
std::set<kb::Gpu> parse_gpu_list(const std::optional<std::string>& flag,
                                 kb::Diagnostics& diagnostics);

// A --target: "native", or a GPU with any of its features.
kb::Gpu parse_one_gpu(const std::string& text, kb::Diagnostics& diagnostics);

// The arches of --targets, AITER_GPU_TARGETS or GPU_ARCHS. It is empty if none names any, and only
// the flag's "native" asks a GPU.
std::set<std::string> named_arches(const std::optional<std::string>& flag,
                                   kb::Diagnostics& diagnostics);

// --targets, or else AITER_GPU_TARGETS, or else GPU_ARCHS with CU_NUM, or else the active device.
TargetList resolve_targets(const std::optional<std::string>& flag, kb::Diagnostics& diagnostics);

}  // namespace aot
