#include "loader/gpu/amdgpu_image.h"

#include <algorithm>

#include "loader/gpu/elf_image.h"

namespace kb {
namespace {

constexpr uint32_t metadata_note_type = 32;
constexpr uint32_t max_argument_bytes = 1U << 20;

Elf64_Ehdr read_elf_header(Bytes image) {
  return elf::read_header(image, EM_AMDGPU, "an AMDGPU code object");
}

uint32_t read_small(MessagePack& reader) {
  const uint64_t number = reader.number();
  if (number > max_argument_bytes) throw Error(KB_DAMAGED, "a kernel's metadata is out of range");
  return static_cast<uint32_t>(number);
}

void read_parameter(MessagePack& reader, Signature& kernel) {
  kb_parameter parameter{};
  std::string_view kind;
  reader.for_each_entry([&](std::string_view key) {
    if (key == ".offset") parameter.offset = read_small(reader);
    if (key == ".size") parameter.size = read_small(reader);
    if (key == ".value_kind") kind = reader.text();
  });
  if (kind.starts_with("hidden_")) return;
  if (kind == "by_value") parameter.kind = KB_PARAMETER_VALUE;
  if (kind == "global_buffer") parameter.kind = KB_PARAMETER_POINTER;
  kernel.parameters.push_back(parameter);
  kernel.packed_size = std::max(kernel.packed_size, parameter.offset + parameter.size);
}

void read_cluster(MessagePack& reader, Signature& kernel) {
  size_t axis = 0;
  reader.for_each_element([&] {
    const uint32_t blocks = read_small(reader);
    if (axis < kernel.cluster.size()) kernel.cluster[axis++] = blocks;
  });
}

Signature read_kernel(MessagePack& reader) {
  Signature kernel;
  reader.for_each_entry([&](std::string_view key) {
    if (key == ".symbol") kernel.symbol = reader.text();
    if (key == ".max_flat_workgroup_size") kernel.max_block_threads = read_small(reader);
    if (key == ".cluster_dims") read_cluster(reader, kernel);
    if (key == ".args") reader.for_each_element([&] { read_parameter(reader, kernel); });
  });
  if (constexpr std::string_view suffix = ".kd"; kernel.symbol.ends_with(suffix)) {
    kernel.symbol.resize(kernel.symbol.size() - suffix.size());
  }
  return kernel;
}

void read_notes(Bytes notes, const std::function<void(MessagePack&)>& read) {
  const auto padded = [](uint64_t size) { return (size + 3) / 4 * 4; };
  for (uint64_t offset = 0; offset + sizeof(Elf64_Nhdr) <= notes.size();) {
    const auto note = elf::read_at<Elf64_Nhdr>(notes, offset);
    offset += sizeof note + padded(note.n_namesz);
    if (note.n_type == metadata_note_type) {
      MessagePack reader(elf::slice(notes, offset, note.n_descsz));
      reader.for_each_entry([&](std::string_view key) {
        if (key != "amdhsa.kernels") return;
        reader.for_each_element([&] { read(reader); });
      });
    }
    offset += padded(note.n_descsz);
  }
}

}  // namespace

void for_each_amdgpu_kernel(Bytes image, const std::function<void(MessagePack&)>& read) {
  elf::ReadBudget budget(image);
  for (const auto& [section, contents] : elf::read_sections(image, read_elf_header(image))) {
    if (section.sh_type == SHT_NOTE) read_notes(budget.charge(contents), read);
  }
}

std::vector<Signature> read_amdgpu_kernels(Bytes image) {
  std::vector<Signature> kernels;
  for_each_amdgpu_kernel(image, [&](MessagePack& entry) { kernels.push_back(read_kernel(entry)); });
  return kernels;
}

unsigned amdgpu_code_object_version(Bytes image) {
  return read_elf_header(image).e_ident[EI_ABIVERSION] + 2;
}

}  // namespace kb
