// Executables: a code object laid out in memory for one GPU, and its symbols.
#include <elf.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <span>

#include "tests/fakes/fake_image.h"
#include "tests/fakes/hsa/fake_hsa.h"

namespace fake::hsa {
namespace {

// The start of the 64 bytes that a ".kd" symbol names.
struct KernelDescriptor {
  uint32_t lds_bytes, scratch_bytes, kernarg_bytes;
};

constexpr std::string_view descriptor_suffix = ".kd";

struct Symbol {
  std::string name;
  char* address = nullptr;
  uint32_t size = 0;
  bool is_constant = false;

  bool is_kernel() const { return name.ends_with(descriptor_suffix); }
  KernelDescriptor descriptor() const { return *reinterpret_cast<KernelDescriptor*>(address); }
};

struct Executable {
  size_t gpu = 0;
  uint32_t crc = 0;
  bool is_hips_own = false;
  std::vector<char> memory;
  std::vector<Symbol> symbols;

  void log_event(const std::string& event) const {
    if (memory.empty() || is_hips_own) return;
    log(event + " gpu=" + std::to_string(gpu) + " crc=" + std::to_string(crc));
  }
};

std::mutex mutex;
auto& kernels = *new std::map<uint64_t, LoadedKernel>;

template <typename T>
std::span<const T> table(const std::string& elf, size_t offset, size_t count) {
  if (offset + count * sizeof(T) > elf.size()) die("a table lies outside its code object");
  return {reinterpret_cast<const T*>(elf.data() + offset), count};
}

void copy_segments(const std::string& elf, Executable& executable) {
  const Elf64_Ehdr& header = table<Elf64_Ehdr>(elf, 0, 1).front();
  for (const Elf64_Phdr& segment : table<Elf64_Phdr>(elf, header.e_phoff, header.e_phnum)) {
    if (segment.p_type != PT_LOAD) continue;
    std::vector<char>& memory = executable.memory;
    memory.resize(std::max(memory.size(), segment.p_vaddr + segment.p_memsz));
    std::ranges::copy(table<char>(elf, segment.p_offset, segment.p_filesz),
                      memory.data() + segment.p_vaddr);
  }
}

bool is_relocated_by(const std::string& elf, std::span<const Elf64_Shdr> sections, size_t symbol) {
  return std::ranges::any_of(sections, [&](const Elf64_Shdr& section) {
    if (section.sh_type != SHT_RELA) return false;
    return std::ranges::any_of(
        table<Elf64_Rela>(elf, section.sh_offset, section.sh_size / sizeof(Elf64_Rela)),
        [&](const Elf64_Rela& relocation) { return ELF64_R_SYM(relocation.r_info) == symbol; });
  });
}

// False if the object needs a symbol that it does not define.
bool read_symbols(const std::string& elf, Executable& executable) {
  const Elf64_Ehdr& header = table<Elf64_Ehdr>(elf, 0, 1).front();
  const auto sections = table<Elf64_Shdr>(elf, header.e_shoff, header.e_shnum);
  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type != SHT_DYNSYM) continue;
    const char* const names = elf.data() + sections[section.sh_link].sh_offset;
    const size_t count = section.sh_size / sizeof(Elf64_Sym);
    const auto symbols = table<Elf64_Sym>(elf, section.sh_offset, count);
    for (const Elf64_Sym& symbol : symbols.subspan(1)) {
      const bool is_defined = symbol.st_shndx != SHN_UNDEF;
      if (!is_defined && is_relocated_by(elf, sections, &symbol - symbols.data())) return false;
      if (!is_defined || ELF64_ST_TYPE(symbol.st_info) != STT_OBJECT) continue;
      const bool is_constant = symbol.st_shndx >= sections.size() ||
                               (sections[symbol.st_shndx].sh_flags & SHF_WRITE) == 0;
      executable.symbols.push_back({names + symbol.st_name,
                                    executable.memory.data() + symbol.st_value,
                                    static_cast<uint32_t>(symbol.st_size), is_constant});
    }
  }
  return true;
}

void register_kernels(const Executable& executable) {
  const std::scoped_lock lock(mutex);
  for (const Symbol& symbol : executable.symbols) {
    if (!symbol.is_kernel()) continue;
    kernels[handle_of(symbol.address)] = {
        symbol.name.substr(0, symbol.name.size() - descriptor_suffix.size()), executable.gpu,
        executable.crc, symbol.descriptor().kernarg_bytes, executable.is_hips_own};
  }
}

}  // namespace

LoadedKernel find_kernel(uint64_t descriptor) {
  const std::scoped_lock lock(mutex);
  const auto found = kernels.find(descriptor);
  if (found == kernels.end()) die("a dispatch names a kernel that is not loaded");
  return found->second;
}

}  // namespace fake::hsa

using namespace fake::hsa;

// Like the real reader, it does not copy the bytes.
hsa_status_t hsa_code_object_reader_create_from_memory(const void* bytes, size_t size,
                                                       hsa_code_object_reader_t* out) {
  if (bytes == nullptr || size == 0) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  *out = {handle_of(new std::string_view(static_cast<const char*>(bytes), size))};
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_code_object_reader_destroy(hsa_code_object_reader_t reader) {
  delete object_at<std::string_view>(reader.handle);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_create_alt(hsa_profile_t /*profile*/,
                                       hsa_default_float_rounding_mode_t /*rounding*/,
                                       const char* /*options*/, hsa_executable_t* out) {
  *out = {handle_of(new Executable)};
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_load_agent_code_object(hsa_executable_t handle, hsa_agent_t agent,
                                                   hsa_code_object_reader_t reader,
                                                   const char* /*options*/,
                                                   hsa_loaded_code_object_t* /*loaded*/) {
  const std::string_view bytes = *object_at<std::string_view>(reader.handle);
  const std::optional<fake::Image> image = fake::read_image(&bytes.front());
  if (!image || image->bytes.size() > bytes.size()) return HSA_STATUS_ERROR_INVALID_CODE_OBJECT;
  Executable loaded = {.gpu = gpu_index(agent), .crc = image->crc};
  if (!fake::runs_on(*image, gpus().at(loaded.gpu).target_id)) {
    return HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS;
  }
  copy_segments(image->bytes, loaded);
  if (!read_symbols(image->bytes, loaded)) return HSA_STATUS_ERROR_VARIABLE_UNDEFINED;
  if (loaded.memory.empty()) return HSA_STATUS_ERROR_INVALID_CODE_OBJECT;
  loaded.is_hips_own = std::ranges::any_of(loaded.symbols, [](const Symbol& symbol) {
    return symbol.name.starts_with("__amd_rocclr_");
  });
  loaded.log_event("load");
  *object_at<Executable>(handle.handle) = std::move(loaded);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_freeze(hsa_executable_t handle, const char* /*options*/) {
  register_kernels(*object_at<Executable>(handle.handle));
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_destroy(hsa_executable_t handle) {
  const Executable* const executable = object_at<Executable>(handle.handle);
  executable->log_event("unload");
  const std::scoped_lock lock(mutex);
  for (const Symbol& symbol : executable->symbols) kernels.erase(handle_of(symbol.address));
  delete executable;
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_get_symbol_by_name(hsa_executable_t handle, const char* name,
                                               const hsa_agent_t* /*agent*/,
                                               hsa_executable_symbol_t* out) {
  const std::vector<Symbol>& symbols = object_at<Executable>(handle.handle)->symbols;
  const auto found = std::ranges::find(symbols, name, &Symbol::name);
  if (found == symbols.end()) return HSA_STATUS_ERROR_INVALID_SYMBOL_NAME;
  *out = {handle_of(&*found)};
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_iterate_symbols(hsa_executable_t handle,
                                            hsa_status_t (*visit)(hsa_executable_t,
                                                                  hsa_executable_symbol_t, void*),
                                            void* context) {
  for (const Symbol& symbol : object_at<Executable>(handle.handle)->symbols) {
    const hsa_status_t status = visit(handle, {handle_of(&symbol)}, context);
    if (status != HSA_STATUS_SUCCESS) return status;
  }
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_symbol_get_info(hsa_executable_symbol_t handle,
                                            hsa_executable_symbol_info_t attribute, void* out) {
  const Symbol& symbol = *object_at<Symbol>(handle.handle);
  switch (attribute) {
    case HSA_EXECUTABLE_SYMBOL_INFO_TYPE:
      return answer(out, symbol.is_kernel() ? HSA_SYMBOL_KIND_KERNEL : HSA_SYMBOL_KIND_VARIABLE);
    case HSA_EXECUTABLE_SYMBOL_INFO_NAME_LENGTH:
      return answer<uint32_t>(out, symbol.name.size());
    case HSA_EXECUTABLE_SYMBOL_INFO_NAME:
      std::ranges::copy(symbol.name, static_cast<char*>(out));
      return HSA_STATUS_SUCCESS;
    case HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT:
    case HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS:
      return answer(out, handle_of(symbol.address));
    case HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SIZE:
      return answer(out, symbol.size);
    case HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_IS_CONST:
      return answer(out, symbol.is_constant);
    case HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE:
      return answer(out, symbol.descriptor().lds_bytes);
    case HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE:
      return answer(out, symbol.descriptor().scratch_bytes);
    case HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_DYNAMIC_CALLSTACK:
      return answer(out, false);
    default:
      die("a symbol has no attribute " + std::to_string(attribute));
  }
}
