#include "aot/plan/active_gpu.h"

#include <filesystem>
#include <fstream>
#include <map>

#include <fmt/core.h>

#include "loader/runtime/runtime.h"
#include "support/text.h"

namespace aot {
namespace {

namespace fs = std::filesystem;

std::map<unsigned, fs::path> topology_nodes() {
  std::map<unsigned, fs::path> nodes;
  std::error_code absent;
  for (const auto& entry :
       fs::directory_iterator(kb::sysfs_root() + "/class/kfd/kfd/topology/nodes", absent)) {
    if (const auto number = kb::parse_integer<unsigned>(entry.path().filename().string())) {
      nodes[*number] = entry.path();
    }
  }
  return nodes;
}

// Nothing for a CPU, and for a GPU that this process may not use, as in a container.
std::optional<kb::Gpu> read_node(const fs::path& node) {
  std::ifstream file(node / "properties");
  std::map<std::string, uint64_t> properties;
  for (std::string name; file >> name;) file >> properties[name];
  if (properties["simd_count"] == 0) return std::nullopt;

  const uint64_t version = properties["gfx_target_version"];
  const uint64_t simds_per_cu = properties["simd_per_cu"];
  if (version == 0 || simds_per_cu == 0) {
    throw kb::Error(node / "properties", "the driver names no arch or CU count for this GPU");
  }
  return kb::Gpu{
      .id = {fmt::format("gfx{}{:x}{:x}", version / 10000, version / 100 % 100, version % 100)},
      .cu_count = static_cast<uint32_t>(properties["simd_count"] / simds_per_cu),
      .chip = static_cast<uint32_t>(properties["device_id"])};
}

// The driver does not know which GPU the process would use, so they must all be alike.
kb::Gpu the_only_kind(const std::vector<kb::Gpu>& gpus) {
  for (const kb::Gpu& gpu : gpus) {
    if (gpu.target() == gpus.front().target()) continue;
    throw kb::Error("there is no HIP library to say which GPU is active, and this host has " +
                    kb::join(gpus, ", ", [](const kb::Gpu& each) { return each.target().str(); }));
  }
  return gpus.front();
}

kb::Gpu ask_driver_instead(const kb::Error& runtime_error, kb::Diagnostics& diagnostics) {
  // A library that the user named must not be passed over.
  const bool has_no_library = runtime_error.status() == KB_NO_RUNTIME &&
                              !kb::environment("KBUNDLE_HIP_LIBRARY") && !kb::prefers_cuda();
  const std::vector<kb::Gpu> gpus = driver_gpus();
  if (!has_no_library || gpus.empty()) throw kb::Error(runtime_error);
  const kb::Gpu gpu = the_only_kind(gpus);
  diagnostics.note("there is no HIP library; the kernel driver reports " + gpu.target().str());
  return gpu;
}

bool host_has_gpu() {
  try {
    return !driver_gpus().empty();
  } catch (const kb::Error&) {
    return true;
  }
}

}  // namespace

std::vector<kb::Gpu> driver_gpus() {
  std::vector<kb::Gpu> gpus;
  for (const auto& [number, node] : topology_nodes()) {
    if (const auto gpu = read_node(node)) gpus.push_back(*gpu);
  }
  return gpus;
}

ActiveGpu find_active_gpu(kb::Diagnostics& diagnostics) {
  try {
    try {
      return {kb::runtime().gpu(kb::runtime().active_device())};
    } catch (const kb::Error& error) {
      return {ask_driver_instead(error, diagnostics)};
    }
  } catch (const kb::Error& error) {
    if (error.status() == KB_RUNTIME_ERROR || host_has_gpu()) {
      diagnostics.warning("", fmt::format("cannot tell which GPU is active: {}", error.what()));
    }
    return {std::nullopt, error.what()};
  }
}

}  // namespace aot
