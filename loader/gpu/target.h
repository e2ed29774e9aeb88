// Code belongs to an arch and tuning belongs to a target, so there are two names for a GPU: a
// TargetId says what a code object runs on, and a Target says which table serves it.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace kb {

struct Arch {
  std::string_view name;
  uint32_t elf_machine;       // the low byte of a code object's e_flags; 0 for NVIDIA's
  std::string_view generic;   // the generic arch whose code also runs here, if there is one
  uint32_t default_cu_count;  // 0 where no one count is well known
};

// Null for a name that is not an arch. Generic arches, such as gfx9-4-generic, are arches too.
const Arch* find_arch(std::string_view name);
uint32_t default_cu_count(std::string_view arch);        // 0 if it has none, or is unknown
std::string_view arch_of_elf_machine(uint32_t machine);  // empty if unknown
std::span<const Arch> known_arches();
bool is_generic(std::string_view arch);

// NVIDIA's arches. A GPU is sm_90; code may also be sm_90a, for that GPU alone, or sm_100f, for a
// family. plain_arch() leaves such a suffix out, and changes no other name.
bool is_cuda(std::string_view arch);
std::string_view plain_arch(std::string_view arch);

// Lanes in a wave, as HIP compiles for the arch by default: 64 on gfx9, and 32 from gfx10 on.
uint32_t wave_size(std::string_view arch);

constexpr uint32_t max_cu_count = 65535;

struct Target {
  std::string arch;
  uint32_t cu_count = 0;  // 0 stands for every count of the arch

  std::string str() const;  // "gfx942:304"
  auto operator<=>(const Target&) const = default;
};

enum class Feature : uint8_t { any, off, on };

struct TargetId {
  std::string arch;
  Feature sramecc = Feature::any;
  Feature xnack = Feature::any;

  std::string str() const;  // "gfx942:sramecc+:xnack-"
  auto operator<=>(const TargetId&) const = default;
};

// All that decides which table and which object serve a GPU. Parts that are not known are zero.
struct Gpu {
  TargetId id;
  uint32_t cu_count = 0;
  uint32_t chip = 0;  // PCI device ID

  Target target() const { return {id.arch, cu_count}; }
  std::string str() const;  // "gfx942:xnack-:80:chip=74a2"
  auto operator<=>(const Gpu&) const = default;
};

// Reads an arch followed by any of ":304", ":xnack-", ":sramecc+" and ":chip=74a2", ignoring case
// and spaces. Throws an Error that quotes the text.
Gpu parse_gpu(std::string_view text);
Gpu parse_any_gpu(std::string_view text);  // also one whose arch is newer than find_arch() knows

// A GPU with no CU count gets its arch's default. Throws an Error if there is none.
Gpu with_cu_count(Gpu gpu);

// How well code for `object` suits `device`; higher is better, and nothing means that it cannot
// run. As in HIP, the device's own arch beats its generic one, and a feature that the object sets
// must equal the device's. Where the device's setting is not known, code for `any` is preferred.
// As in CUDA, a cubin runs on its own major version from its minor version on; the nearest wins.
std::optional<int> suitability(const TargetId& object, const TargetId& device);

// Which arch's tables serve a GPU: its own, or else the nearest whose code it runs. Empty if none.
template <typename Targets>
std::string best_arch(const Targets& targets, const TargetId& device) {
  std::string best;
  std::optional<int> best_score;
  for (const Target& target : targets) {
    if (const std::optional<int> score = suitability({target.arch}, device); score > best_score) {
      best_score = score;
      best = target.arch;
    }
  }
  return best;
}

}  // namespace kb
