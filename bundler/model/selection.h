#pragma once

#include <algorithm>
#include <set>

#include "loader/gpu/target.h"

namespace bundler {

// By HIP's rules, so gfx942 runs gfx9-4-generic, and gfx942:xnack+ unless it is known to be xnack-.
inline bool runs_on(const kb::TargetId& object, const kb::Gpu& gpu) {
  return kb::suitability(object, gpu.id).has_value();
}

// The GPUs that a command is to keep code for.
struct Selection {
  std::set<kb::Gpu> gpus;  // none stands for all

  bool admits(const kb::TargetId& object) const {
    return gpus.empty() ||
           std::ranges::any_of(gpus, [&](const kb::Gpu& gpu) { return runs_on(object, gpu); });
  }
};

}  // namespace bundler
