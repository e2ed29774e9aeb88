#include "loader/gpu/target.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <span>

#include "support/error.h"
#include "support/text.h"

namespace kb {
namespace {

// The default counts are those of MI100, MI300X and MI355X, and AITER's count for gfx1250; then
// those of A100, H100 SXM and B200.
constexpr auto arches = std::to_array<Arch>({
    {"gfx600", 0x20},
    {"gfx601", 0x21},
    {"gfx602", 0x3a},
    {"gfx700", 0x22},
    {"gfx701", 0x23},
    {"gfx702", 0x24},
    {"gfx703", 0x25},
    {"gfx704", 0x26},
    {"gfx705", 0x3b},
    {"gfx801", 0x28},
    {"gfx802", 0x29},
    {"gfx803", 0x2a},
    {"gfx805", 0x3c},
    {"gfx810", 0x2b},
    {"gfx900", 0x2c, "gfx9-generic"},
    {"gfx902", 0x2d, "gfx9-generic"},
    {"gfx904", 0x2e, "gfx9-generic"},
    {"gfx906", 0x2f, "gfx9-generic"},
    {"gfx908", 0x30, "", 120},
    {"gfx909", 0x31, "gfx9-generic"},
    {"gfx90a", 0x3f},
    {"gfx90c", 0x32, "gfx9-generic"},
    {"gfx940", 0x40},  // LLVM has dropped these two, but the libraries of ROCm 6 hold code for them
    {"gfx941", 0x4b},
    {"gfx942", 0x4c, "gfx9-4-generic", 304},
    {"gfx950", 0x4f, "gfx9-4-generic", 256},
    {"gfx1010", 0x33, "gfx10-1-generic"},
    {"gfx1011", 0x34, "gfx10-1-generic"},
    {"gfx1012", 0x35, "gfx10-1-generic"},
    {"gfx1013", 0x42, "gfx10-1-generic"},
    {"gfx1030", 0x36, "gfx10-3-generic"},
    {"gfx1031", 0x37, "gfx10-3-generic"},
    {"gfx1032", 0x38, "gfx10-3-generic"},
    {"gfx1033", 0x39, "gfx10-3-generic"},
    {"gfx1034", 0x3e, "gfx10-3-generic"},
    {"gfx1035", 0x3d, "gfx10-3-generic"},
    {"gfx1036", 0x45, "gfx10-3-generic"},
    {"gfx1100", 0x41, "gfx11-generic"},
    {"gfx1101", 0x46, "gfx11-generic"},
    {"gfx1102", 0x47, "gfx11-generic"},
    {"gfx1103", 0x44, "gfx11-generic"},
    {"gfx1150", 0x43, "gfx11-generic"},
    {"gfx1151", 0x4a, "gfx11-generic"},
    {"gfx1152", 0x55, "gfx11-generic"},
    {"gfx1153", 0x58, "gfx11-generic"},
    {"gfx1154", 0x57, "gfx11-generic"},
    {"gfx1170", 0x5d, "gfx11-7-generic"},
    {"gfx1171", 0x5e, "gfx11-7-generic"},
    {"gfx1172", 0x5c, "gfx11-7-generic"},
    {"gfx1200", 0x48, "gfx12-generic"},
    {"gfx1201", 0x4e, "gfx12-generic"},
    {"gfx1250", 0x49, "gfx12-5-generic", 256},
    {"gfx1251", 0x5a, "gfx12-5-generic"},
    {"gfx1310", 0x50, "gfx13-generic"},
    {"gfx9-generic", 0x51},
    {"gfx9-4-generic", 0x5f},
    {"gfx10-1-generic", 0x52},
    {"gfx10-3-generic", 0x53},
    {"gfx11-generic", 0x54},
    {"gfx11-7-generic", 0x62},
    {"gfx12-generic", 0x59},
    {"gfx12-5-generic", 0x5b},
    {"gfx13-generic", 0x63},
    {"sm_70"},
    {"sm_75"},
    {"sm_80", 0, "", 108},
    {"sm_86"},
    {"sm_87"},
    {"sm_89"},
    {"sm_90", 0, "", 132},
    {"sm_90a", 0, "", 132},
    {"sm_100", 0, "", 148},
    {"sm_100a", 0, "", 148},
    {"sm_100f", 0, "", 148},
    {"sm_103"},
    {"sm_103a"},
    {"sm_103f"},
    {"sm_110"},
    {"sm_110a"},
    {"sm_110f"},
    {"sm_120"},
    {"sm_120a"},
    {"sm_120f"},
    {"sm_121"},
    {"sm_121a"},
    {"sm_121f"},
});

std::string feature_suffix(std::string_view name, Feature feature) {
  if (feature == Feature::any) return "";
  return ":" + std::string(name) + (feature == Feature::on ? "+" : "-");
}

std::string arch_in(std::string_view target) {
  return to_lower(trim(target.substr(0, target.find(':'))));
}

Error bad_target(std::string_view text, std::string_view why) {
  return Error("bad target " + quote(trim(text)) + ": " + std::string(why));
}

// Sets the part of `gpu` that `field` names. Returns what is wrong with it, or nothing.
std::string_view read_field(std::string_view field, Gpu& gpu) {
  constexpr std::string_view repeated = "it says one thing twice";
  for (auto [name, feature] : {std::pair{"xnack", &gpu.id.xnack}, {"sramecc", &gpu.id.sramecc}}) {
    if (!field.starts_with(name)) continue;
    const std::string_view sign = field.substr(std::string_view(name).size());
    if (sign != "+" && sign != "-") return "a feature ends in + or -";
    if (*feature != Feature::any) return repeated;
    *feature = sign == "+" ? Feature::on : Feature::off;
    return "";
  }
  if (constexpr std::string_view prefix = "chip="; field.starts_with(prefix)) {
    if (gpu.chip != 0) return repeated;
    gpu.chip = parse_integer<uint16_t>(field.substr(prefix.size()), 16).value_or(0);
    return gpu.chip == 0 ? "a chip is a PCI device ID in hex, such as chip=74a2" : "";
  }
  if (gpu.cu_count != 0) return repeated;
  gpu.cu_count = parse_integer<uint16_t>(field).value_or(0);
  return gpu.cu_count == 0 ? "the CU count must be a positive integer, at most 65535" : "";
}

std::optional<int> cubin_suitability(std::string_view object, std::string_view device) {
  const auto capability = [](std::string_view arch) {
    return is_cuda(arch) ? parse_integer<uint16_t>(plain_arch(arch).substr(3)).value_or(0) : 0;
  };
  const int built = capability(object);
  const int actual = capability(device);
  if (built == 0 || built / 10 != actual / 10 || built > actual) return std::nullopt;
  // A family target stands for several GPUs, and Tegra is left out of CUDA's promise.
  const bool is_specific = object.ends_with('a');
  if (is_specific && device.ends_with('f')) return std::nullopt;
  if (built != actual && (is_specific || built == 87 || actual == 87)) return std::nullopt;
  return 3 * (built % 10) + (is_specific ? 2 : object.ends_with('f') ? 1 : 0);
}

}  // namespace

const Arch* find_arch(std::string_view name) {
  const auto* const found = std::ranges::find(arches, name, &Arch::name);
  return found == arches.end() ? nullptr : found;
}

uint32_t default_cu_count(std::string_view arch) {
  const Arch* const known = find_arch(arch);
  return known != nullptr ? known->default_cu_count : 0;
}

std::string_view arch_of_elf_machine(uint32_t machine) {
  const auto* const found = std::ranges::find(arches, machine, &Arch::elf_machine);
  return found == arches.end() || machine == 0 ? "" : found->name;
}

std::span<const Arch> known_arches() { return arches; }

bool is_generic(std::string_view arch) { return arch.ends_with("-generic"); }

bool is_cuda(std::string_view arch) { return arch.starts_with("sm_"); }

std::string_view plain_arch(std::string_view arch) {
  if (is_cuda(arch) && (arch.ends_with('a') || arch.ends_with('f'))) arch.remove_suffix(1);
  return arch;
}

uint32_t wave_size(std::string_view arch) { return arch.starts_with("gfx1") ? 32 : 64; }

std::string Target::str() const {
  return cu_count == 0 ? arch : arch + ":" + std::to_string(cu_count);
}

std::string TargetId::str() const {
  return arch + feature_suffix("sramecc", sramecc) + feature_suffix("xnack", xnack);
}

std::string Gpu::str() const {
  std::string text = Target{id.str(), cu_count}.str();
  if (chip != 0) {
    std::array<char, 8> hex{};
    text.append(":chip=").append(hex.data(), std::to_chars(hex.begin(), hex.end(), chip, 16).ptr);
  }
  return text;
}

Gpu parse_gpu(std::string_view text) {
  const std::string arch = arch_in(text);
  if (find_arch(arch) == nullptr) throw bad_target(text, "unknown arch " + quote(arch));
  return parse_any_gpu(text);
}

Gpu parse_any_gpu(std::string_view text) {
  const std::string lower = to_lower(text);
  const std::vector<std::string_view> fields = split(lower, ":");
  Gpu gpu{.id = {arch_in(text)}};
  if (!gpu.id.arch.starts_with("gfx") && !is_cuda(gpu.id.arch)) {
    throw bad_target(text, "an arch starts with gfx or sm_");
  }
  if (printable(gpu.id.arch) != gpu.id.arch) throw bad_target(text, "it has a control character");
  for (const std::string_view field : std::span(fields).subspan(1)) {
    const std::string_view problem = read_field(trim(field), gpu);
    if (!problem.empty()) throw bad_target(text, problem);
  }
  if (is_cuda(gpu.id.arch) && gpu.id != TargetId{gpu.id.arch}) {
    throw bad_target(text, "only AMD's arches have xnack and sramecc");
  }
  return gpu;
}

Gpu with_cu_count(Gpu gpu) {
  if (gpu.cu_count == 0) gpu.cu_count = default_cu_count(gpu.id.arch);
  if (gpu.cu_count == 0) throw Error(quote(gpu.str()) + " has no default CU count; give one");
  return gpu;
}

std::optional<int> suitability(const TargetId& object, const TargetId& device) {
  if (is_cuda(object.arch)) return cubin_suitability(object.arch, device.arch);
  int score = 0;
  if (object.arch == device.arch) {
    score = 8;
  } else if (const Arch* arch = find_arch(device.arch); !arch || arch->generic != object.arch) {
    return std::nullopt;
  }
  for (const auto feature : {&TargetId::sramecc, &TargetId::xnack}) {
    if (object.*feature == device.*feature) {
      ++score;
    } else if (object.*feature != Feature::any && device.*feature != Feature::any) {
      return std::nullopt;
    }
  }
  return score;
}

}  // namespace kb
