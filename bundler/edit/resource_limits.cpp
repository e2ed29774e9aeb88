#include "bundler/edit/resource_limits.h"

#include <algorithm>

#include <fmt/core.h>

#include "bundler/input/code_object.h"
#include "support/error.h"
#include "support/host/amounts.h"
#include "support/host/parallel.h"
#include "support/text.h"

namespace bundler {
namespace {

constexpr size_t most_shown = 20;

uint64_t spills_of(const KernelInfo& kernel) { return kernel.vgpr_spills + kernel.sgpr_spills; }

uint64_t scratch_of(const KernelInfo& kernel) {
  return kernel.has_dynamic_stack ? UINT64_MAX : kernel.scratch_bytes;
}

std::string describe(const ResourceLimits& limits) {
  std::vector<std::string> flags;
  if (limits.spills) flags.push_back(fmt::format("--max-spills {}", *limits.spills));
  if (limits.scratch_bytes) flags.push_back(fmt::format("--max-scratch {}", *limits.scratch_bytes));
  return kb::join(flags, " or ");
}

}  // namespace

void check_resources(const Contents& contents, const ResourceLimits& limits, unsigned threads,
                     const std::string& place) {
  if (!limits.any()) return;
  std::vector<std::vector<KernelInfo>> kernels(contents.objects.size());
  kb::parallel_for(kernels.size(), threads, [&](size_t i) {
    const Object& object = contents.objects[i];
    if (object.is_member) return;
    // A cubin counts its spills among its scratch, so a limit on them alone would always pass.
    if (!limits.scratch_bytes && kb::is_cuda(object.target.arch)) {
      throw kb::Error(place,
                      "a cubin does not state its spills; give --max-scratch, which has them");
    }
    kernels[i] = inspect_code_object(object.data.read(), object.name).kernels;
  });

  std::vector<std::pair<const Object*, const KernelInfo*>> over;
  for (size_t i = 0; i < kernels.size(); ++i) {
    for (const KernelInfo& kernel : kernels[i]) {
      if (spills_of(kernel) > limits.spills.value_or(UINT64_MAX) ||
          scratch_of(kernel) > limits.scratch_bytes.value_or(UINT64_MAX)) {
        over.emplace_back(&contents.objects[i], &kernel);
      }
    }
  }
  if (over.empty()) return;
  std::ranges::stable_sort(over, std::greater(), [](const auto& entry) {
    return std::pair(scratch_of(*entry.second), spills_of(*entry.second));
  });
  std::string text =
      fmt::format("{} over {}:", kb::counted(over.size(), "kernel"), describe(limits));
  for (const auto& [object, kernel] : std::span(over).first(std::min(over.size(), most_shown))) {
    text += fmt::format(
        "\n  {} and {} bytes of scratch: {} in {} for {}", kb::counted(spills_of(*kernel), "spill"),
        kernel->has_dynamic_stack ? "any number of" : std::to_string(kernel->scratch_bytes),
        kb::quote(kernel->symbol), kb::quote(object->name), object->target.str());
  }
  if (over.size() > most_shown) text += fmt::format("\n  and {} more", over.size() - most_shown);
  throw kb::Error(place, text);
}

}  // namespace bundler
