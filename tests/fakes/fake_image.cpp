#include "tests/fakes/fake_image.h"

#include <elf.h>

#include <cstring>
#include <map>
#include <set>

#include <llvm/BinaryFormat/MsgPackDocument.h>
#include <zlib.h>

namespace fake {
namespace {

template <typename T>
T read(const char* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

void read_metadata(llvm::StringRef blob, std::vector<Kernel>& kernels) {
  llvm::msgpack::Document document;
  if (!document.readFromBlob(blob, false)) return;
  for (auto& node : document.getRoot().getMap()["amdhsa.kernels"].getArray(true)) {
    auto& entries = node.getMap();
    Kernel& kernel = kernels.emplace_back();
    kernel.symbol = entries[".symbol"].getString().drop_back(std::strlen(".kd")).str();
    kernel.max_threads = entries[".max_flat_workgroup_size"].getUInt();
    for (auto& argument : entries[".args"].getArray(true)) {
      auto& fields = argument.getMap();
      if (fields[".value_kind"].getString().starts_with("hidden_")) continue;
      const Parameter parameter = {fields[".offset"].getUInt(), fields[".size"].getUInt()};
      kernel.parameters.push_back(parameter);
      kernel.argument_bytes = std::max(kernel.argument_bytes, parameter.offset + parameter.size);
    }
  }
}

void read_notes(const char* note, const char* end, std::vector<Kernel>& kernels) {
  const auto padded = [](size_t size) { return (size + 3) / 4 * 4; };
  while (note < end) {
    const auto header = read<Elf64_Nhdr>(note);
    note += sizeof header + padded(header.n_namesz);
    if (header.n_type == 32) read_metadata({note, header.n_descsz}, kernels);
    note += padded(header.n_descsz);
  }
}

}  // namespace

std::optional<Image> read_image(const char* source) {
  const auto header = read<Elf64_Ehdr>(source);
  if (std::memcmp(source, ELFMAG, SELFMAG) != 0 || header.e_machine != EM_AMDGPU) return {};
  Image image = {.version = header.e_ident[EI_ABIVERSION] + 2, .flags = header.e_flags};
  size_t size = header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr);
  for (size_t index = 0; index < header.e_shnum; ++index) {
    const auto section = read<Elf64_Shdr>(source + header.e_shoff + index * sizeof(Elf64_Shdr));
    if (section.sh_type == SHT_NOBITS) continue;
    size = std::max(size, section.sh_offset + section.sh_size);
    const char* const start = source + section.sh_offset;
    if (section.sh_type == SHT_NOTE) read_notes(start, start + section.sh_size, image.kernels);
  }
  image.bytes.assign(source, size);
  image.crc = crc32(0, reinterpret_cast<const Bytef*>(source), size);
  return image;
}

bool runs_on(const Image& image, const std::string& device) {
  // The low byte of e_flags for each arch, and for its generic arch.
  const std::map<std::string, std::set<uint32_t>> machines = {
      {"gfx908", {0x30}},        {"gfx90a", {0x3f}},        {"gfx942", {0x4c, 0x5f}},
      {"gfx950", {0x4f, 0x5f}},  {"gfx1100", {0x41, 0x54}}, {"gfx1151", {0x4a, 0x54}},
      {"gfx1201", {0x4e, 0x59}}, {"gfx1250", {0x49}},       {"gfx1030", {0x36, 0x53}},
      {"gfx1035", {0x3d, 0x53}}};
  const auto arch = machines.find(device.substr(0, device.find(':')));
  if (arch == machines.end() || !arch->second.contains(image.flags & 0xff)) return false;
  const auto agrees = [&](const std::string& feature, uint32_t setting) {
    return setting < 2 || device.find(feature + (setting == 3 ? "+" : "-")) != std::string::npos;
  };
  return agrees("xnack", image.flags >> 8 & 3) && agrees("sramecc", image.flags >> 10 & 3);
}

}  // namespace fake
