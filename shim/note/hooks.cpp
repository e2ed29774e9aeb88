#include "shim/note/hooks.h"

#include <algorithm>
#include <array>
#include <utility>

namespace shim {
namespace {

using enum Role;

// The two runtimes agree on these names, and on the places of their arguments.
constexpr auto hooks = std::to_array<std::pair<std::string_view, Hook>>({
    {"RegisterFatBinary", {registers_unit}},
    {"RegisterFunction", {registers_key, 1}},
    {"RegisterVar", {registers_key, 1}},
    {"RegisterManagedVar", {needs_code}},
    {"RegisterHostVar", {needs_code}},
    {"RegisterSurface", {needs_code}},
    {"RegisterTexture", {needs_code}},
    {"RegisterUnifiedTable", {needs_code}},
    {"InitModule", {needs_code}},
    {"RegisterFatBinaryEnd", {ends_registration}},
    {"UnregisterFatBinary", {unregisters_unit}},

    {"LaunchKernel", {uses_key, 0}},
    {"LaunchKernelExC", {uses_key, 1}},
    {"LaunchCooperativeKernel", {uses_key, 0}},
    {"LaunchByPtr", {uses_key, 0}},
    {"ExtLaunchKernel", {uses_key, 0}},
    {"GetKernel", {uses_key, 1}},
    {"GetFuncBySymbol", {uses_key, 1}},
    {"KernelNameRefByPtr", {uses_key, 0}},
    {"FuncGetAttributes", {uses_key, 1}},
    {"FuncGetName", {uses_key, 1}},
    {"FuncGetParamInfo", {uses_key, 0}},
    {"FuncSetAttribute", {uses_key, 0}},
    {"FuncSetCacheConfig", {uses_key, 0}},
    {"FuncSetSharedMemConfig", {uses_key, 0}},
    {"OccupancyAvailableDynamicSMemPerBlock", {uses_key, 1}},
    {"OccupancyMaxActiveBlocksPerMultiprocessor", {uses_key, 1}},
    {"OccupancyMaxActiveBlocksPerMultiprocessorWithFlags", {uses_key, 1}},
    {"OccupancyMaxActiveClusters", {uses_key, 1}},
    {"OccupancyMaxPotentialBlockSize", {uses_key, 2}},
    {"OccupancyMaxPotentialClusterSize", {uses_key, 1}},
    {"GetSymbolAddress", {uses_key, 1}},
    {"GetSymbolSize", {uses_key, 1}},
    {"MemcpyToSymbol", {uses_key, 0}},
    {"MemcpyToSymbolAsync", {uses_key, 0}},
    {"MemcpyFromSymbol", {uses_key, 1}},
    {"MemcpyFromSymbolAsync", {uses_key, 1}},
    {"GraphAddMemcpyNodeToSymbol", {uses_key, 4}},
    {"GraphAddMemcpyNodeFromSymbol", {uses_key, 5}},
    {"GraphMemcpyNodeSetParamsToSymbol", {uses_key, 1}},
    {"GraphMemcpyNodeSetParamsFromSymbol", {uses_key, 2}},
    {"GraphExecMemcpyNodeSetParamsToSymbol", {uses_key, 2}},
    {"GraphExecMemcpyNodeSetParamsFromSymbol", {uses_key, 3}},

    {"GraphAddKernelNode", {uses_kernel_node, 4}},
    {"GraphKernelNodeSetParams", {uses_kernel_node, 1}},
    {"GraphExecKernelNodeSetParams", {uses_kernel_node, 2}},

    {"LaunchCooperativeKernelMultiDevice", {uses_any_key}},
    {"ExtLaunchMultiKernelMultiDevice", {uses_any_key}},
    {"GraphAddNode", {uses_any_key}},
    {"GraphNodeSetParams", {uses_any_key}},
    {"GraphExecNodeSetParams", {uses_any_key}},
    {"GetProcAddress", {uses_any_key}},
});

// The name without its runtime's prefix; empty if it has none.
std::string_view stem_of(std::string_view function) {
  for (const std::string_view prefix : {"hip", "__hip", "cuda", "__cuda"}) {
    if (!function.starts_with(prefix)) continue;
    const std::string_view stem = function.substr(prefix.size());
    // Not hipblasCreate, which is another library's.
    return !stem.empty() && stem[0] >= 'A' && stem[0] <= 'Z' ? stem : "";
  }
  return "";
}

}  // namespace

std::optional<Hook> find_hook(std::string_view function) {
  if (function.starts_with("__cudaLaunchKernel")) return Hook{launches};
  // HIP's own hands out HIP's functions, where CUDA's hands out the driver's, which take no key.
  if (function.starts_with("hipGetDriverEntryPoint")) return Hook{uses_any_key};
  std::string_view stem = stem_of(function);
  stem = stem.substr(0, stem.find('_'));  // "_spt", "_ptsz", "_v2"
  const auto* const found = std::ranges::find(hooks, stem, [](auto& hook) { return hook.first; });
  if (found == hooks.end()) return std::nullopt;
  Hook hook = found->second;
  if (hook.role == uses_kernel_node && function.starts_with("hip")) hook.key_offset = 24;
  return hook;
}

bool is_runtime_function(std::string_view function) { return !stem_of(function).empty(); }

}  // namespace shim
