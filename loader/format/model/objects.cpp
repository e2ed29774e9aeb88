#include "loader/format/model/objects.h"

namespace kb {

std::optional<ObjectEntry> ObjectDirectory::choose(const Gpu& gpu, std::string_view name) const {
  if (auto object = find_exactly(gpu.id, name)) return object;

  // Sorted by chip, so an entry for the GPU's own chip comes after the one for all others.
  std::string own_name;
  for (const Variant& variant : variants()) {
    const bool fits = variant.chip == 0 || variant.chip == gpu.chip;
    if (fits && variant.arch == gpu.id.arch) own_name = variant.name_for(name);
  }
  return own_name.empty() ? std::nullopt : find_exactly(gpu.id, own_name);
}

std::optional<uint64_t> ObjectDirectory::find(const Gpu& gpu, std::string_view name) const {
  const std::optional<ObjectEntry> object = choose(gpu, name);
  return object ? std::optional(object->frame) : std::nullopt;
}

std::string FrameReader::read(uint64_t frame) const {
  std::string bytes(entry(frame).size, '\0');
  read_into(frame, bytes.data());
  return bytes;
}

}  // namespace kb
