#include "shim/note/note.h"

#include <elf.h>

#include <type_traits>

#include "support/error.h"
#include "support/load.h"

namespace shim {
namespace {

constexpr kb::Bytes owner("kbslim\0\0", 8);
constexpr uint32_t owner_size = 7;

constexpr uint64_t padded(uint64_t size) { return kb::align_up(size, 4); }

// The layout, for both directions: each field in turn, with numbers as LEB128 and a count before
// each text and list.
template <typename Archive, typename T>
void transfer(Archive& archive, T& value) {
  const auto fields = [&](auto&... each) { (transfer(archive, each), ...); };
  if constexpr (std::is_same_v<T, Note>) {
    fields(value.vendor, value.has_static_runtime, value.targets, value.folder, value.parts,
           value.imports, value.escaping_keys, value.units);
  } else if constexpr (std::is_same_v<T, Part>) {
    fields(value.file, value.arch, value.wheel);
  } else if constexpr (std::is_same_v<T, Import>) {
    fields(value.name, value.version, value.slot);
  } else if constexpr (std::is_same_v<T, Unit>) {
    fields(value.mode, value.wrappers, value.entries);
  } else if constexpr (std::is_same_v<T, Entry>) {
    fields(value.target.arch, value.target.sramecc, value.target.xnack, value.place, value.header,
           value.address, value.size_in_library, value.object, value.object_size);
  } else if constexpr (std::is_same_v<T, std::string>) {
    archive.text(value);
  } else if constexpr (std::is_scalar_v<T>) {
    value = static_cast<T>(archive.number(static_cast<uint64_t>(value)));
  } else {
    // One by one, so that a damaged count runs out of bytes and not of memory.
    for (uint64_t i = 0, count = archive.number(value.size()); i < count; ++i) {
      transfer(archive, i < value.size() ? value[i] : value.emplace_back());
    }
  }
}

struct Writer {
  std::string bytes;

  uint64_t number(uint64_t value) {
    uint64_t rest = value;
    for (; rest > 0x7f; rest >>= 7) bytes += static_cast<char>(rest | 0x80);
    bytes += static_cast<char>(rest);
    return value;
  }

  void text(const std::string& value) {
    number(value.size());
    bytes += value;
  }
};

struct Reader {
  kb::Bytes rest;

  kb::Bytes take(uint64_t size) {
    if (size > rest.size()) throw kb::Error("the note of a slimmed file is cut short");
    const kb::Bytes taken = rest.substr(0, size);
    rest.remove_prefix(size);
    return taken;
  }

  uint64_t number(uint64_t /*old*/ = 0) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
      const auto byte = static_cast<uint8_t>(take(1)[0]);
      value |= uint64_t{byte & 0x7fU} << shift;
      if (byte <= 0x7f) break;
    }
    return value;
  }

  void text(std::string& value) { value = take(number()); }
};

}  // namespace

std::string write_note(Note note) {
  Writer writer;
  transfer(writer, note);
  writer.bytes.resize(padded(writer.bytes.size()));
  const Elf64_Nhdr header = {owner_size, static_cast<uint32_t>(writer.bytes.size()), note_type};
  return std::string(kb::bytes_of(header)).append(owner).append(writer.bytes);
}

kb::Bytes find_note(kb::Bytes notes) {
  while (notes.size() >= sizeof(Elf64_Nhdr)) {
    const auto header = kb::load<Elf64_Nhdr>(&notes.front());
    notes.remove_prefix(sizeof header);
    const uint64_t size = padded(header.n_namesz) + padded(header.n_descsz);
    if (size > notes.size()) break;
    if (header.n_type == note_type && header.n_namesz == owner_size && notes.starts_with(owner)) {
      return notes.substr(owner.size(), header.n_descsz);
    }
    notes.remove_prefix(size);
  }
  return {};
}

Note read_note(kb::Bytes description) {
  Reader reader = {description};
  Note note;
  transfer(reader, note);
  return note;
}

}  // namespace shim
