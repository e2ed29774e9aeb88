#include "tests/fakes/fake_globals.h"

#include <elf.h>

#include <cstring>
#include <functional>
#include <vector>

namespace fake {
namespace {

template <typename T>
T read_entry(std::string_view image, size_t table, size_t index) {
  T entry;
  std::memcpy(&entry, &image.at(table + index * sizeof entry), sizeof entry);
  return entry;
}

thread_local std::map<void*, std::vector<std::function<void()>>> queued_copies;

}  // namespace

Globals::Globals(std::string_view image, unsigned table) {
  const auto header = read_entry<Elf64_Ehdr>(image, 0, 0);
  for (size_t number = 0; number < header.e_shnum; ++number) {
    const auto section = read_entry<Elf64_Shdr>(image, header.e_shoff, number);
    if (section.sh_type != table) continue;
    const size_t names = read_entry<Elf64_Shdr>(image, header.e_shoff, section.sh_link).sh_offset;
    for (size_t index = 0; index < section.sh_size / sizeof(Elf64_Sym); ++index) {
      const auto symbol = read_entry<Elf64_Sym>(image, section.sh_offset, index);
      if (ELF64_ST_TYPE(symbol.st_info) != STT_OBJECT || symbol.st_shndx == SHN_UNDEF) continue;
      memory_[&image.at(names + symbol.st_name)].resize(symbol.st_size);
    }
  }
}

int Globals::find(void** address, size_t* size, const char* symbol) {
  constexpr int not_found = 500;
  const auto found = memory_.find(symbol);
  if (found == memory_.end()) return not_found;
  *address = found->second.data();
  *size = found->second.size();
  return 0;
}

}  // namespace fake

extern "C" {

int hipMemcpyHtoDAsync(void* to, const void* from, size_t size, void* stream) {
  fake::queued_copies[stream].emplace_back([=] { std::memcpy(to, from, size); });
  return 0;
}

int hipStreamSynchronize(void* stream) {
  for (const auto& copy : fake::queued_copies[stream]) copy();
  fake::queued_copies.erase(stream);
  return 0;
}

// Each library's version script exports its own names.
[[gnu::alias("hipMemcpyHtoDAsync")]] decltype(hipMemcpyHtoDAsync) hipMemcpyDtoHAsync;
[[gnu::alias("hipMemcpyHtoDAsync")]] decltype(hipMemcpyHtoDAsync) cuMemcpyHtoDAsync_v2;
[[gnu::alias("hipMemcpyHtoDAsync")]] decltype(hipMemcpyHtoDAsync) cuMemcpyDtoHAsync_v2;
[[gnu::alias("hipStreamSynchronize")]] decltype(hipStreamSynchronize) cuStreamSynchronize;

}  // extern "C"
