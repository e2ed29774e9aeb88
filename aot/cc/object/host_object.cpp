#include "aot/cc/object/host_object.h"

#include <algorithm>

#include "support/error.h"

namespace aot::cc {

void embed_fat_binary(ObjectFile& host, kb::Bytes fat_binary) {
  std::vector<ObjectFile::Section>& sections = host.sections();
  const auto section = std::ranges::find(sections, ".hip_fatbin", &ObjectFile::Section::name);
  if (section == sections.end()) return;  // the unit has no kernel
  // Before version 17, clang adds a NUL.
  const size_t old_size = section->contents.size();
  if (!section->contents.starts_with(stand_in_fat_binary) ||
      old_size > stand_in_fat_binary.size() + 1) {
    throw kb::Error("the host's object has more than a fat binary in .hip_fatbin");
  }
  section->contents.replace(0, stand_in_fat_binary.size(), fat_binary);
  host.for_each_symbol([&](const std::string& /*name*/, Elf64_Sym& symbol) {
    if (symbol.st_shndx == section - sections.begin() && symbol.st_size == old_size)
      symbol.st_size = section->contents.size();
  });
}

void weaken_unit_id(ObjectFile& host) {
  host.for_each_symbol([](const std::string& name, Elf64_Sym& symbol) {
    if (name.starts_with("__hip_cuid_") && ELF64_ST_BIND(symbol.st_info) == STB_GLOBAL)
      symbol.st_info = ELF64_ST_INFO(STB_WEAK, ELF64_ST_TYPE(symbol.st_info));
  });
}

std::vector<std::string> shared_kernels_of(ObjectFile& host) {
  std::vector<std::string> stubs;
  host.for_each_symbol([&](const std::string& name, const Elf64_Sym& symbol) {
    if (ELF64_ST_BIND(symbol.st_info) == STB_WEAK && symbol.st_shndx != SHN_UNDEF &&
        name.find("__device_stub__") != std::string::npos) {
      stubs.push_back(name);
    }
  });
  return stubs;
}

bool registers_variables(ObjectFile& host) {
  bool registers = false;
  host.for_each_symbol([&](const std::string& name, const Elf64_Sym& /*symbol*/) {
    registers |= name.starts_with("__hipRegister") && name != "__hipRegisterFatBinary" &&
                 name != "__hipRegisterFunction";
  });
  return registers;
}

}  // namespace aot::cc
