#include "shim/runtime/loaded_file.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <span>

#include "shim/note/note.h"
#include "support/error.h"

namespace shim {
namespace {

Word page_of(Word address) { return address - address % getpagesize(); }

bool defines_versions(void* function) {
  Dl_info ignored;
  link_map* library = nullptr;
  if (dladdr1(function, &ignored, reinterpret_cast<void**>(&library), RTLD_DL_LINKMAP) == 0)
    return false;
  const Elf64_Dyn* entry = library->l_ld;
  while (entry->d_tag != DT_NULL && entry->d_tag != DT_VERDEF) ++entry;
  return entry->d_tag == DT_VERDEF;
}

int add_if_slimmed(dl_phdr_info* info, size_t /*size*/, void* files) noexcept try {
  LoadedFile file = {.base = info->dlpi_addr, .mapped = {.begin = UINTPTR_MAX}};
  for (const Elf64_Phdr& segment : std::span(info->dlpi_phdr, info->dlpi_phnum)) {
    const Range range = {file.base + segment.p_vaddr,
                         file.base + segment.p_vaddr + segment.p_memsz};
    if (segment.p_type == PT_LOAD) {
      file.mapped = {std::min(file.mapped.begin, range.begin),
                     std::max(file.mapped.end, range.end)};
    } else if (segment.p_type == PT_GNU_RELRO) {
      file.relro = {page_of(range.begin), page_of(range.end)};
    } else if (segment.p_type == PT_NOTE && file.note.empty()) {
      file.note = find_note({as_pointer<const char>(range.begin), segment.p_filesz});
    }
  }
  if (file.note.empty()) return 0;
  file.name = info->dlpi_name;
  static_cast<std::vector<LoadedFile>*>(files)->push_back(std::move(file));
  return 0;
} catch (const std::bad_alloc&) {
  return 1;
}

}  // namespace

std::string LoadedFile::real_path() const {
  std::string path(PATH_MAX, '\0');
  if (realpath(name.empty() ? "/proc/self/exe" : name.c_str(), path.data()) == nullptr) return name;
  path.resize(path.find('\0'));
  return path;
}

std::vector<std::string> LoadedFile::places_of(const std::string& folder) const {
  const auto folder_of = [](const std::string& path) {
    return path.substr(0, path.rfind('/') + 1);
  };
  Dl_info shim{};
  dladdr(reinterpret_cast<void*>(&page_of), &shim);
  return {folder_of(real_path()) + folder + "/", folder_of(name) + folder + "/",
          folder_of(shim.dli_fname != nullptr ? shim.dli_fname : "")};
}

Word LoadedFile::find_function(const char* function, const std::string& version) const {
  // As for the dynamic loader, a version picks among runtimes, and a library with none fits any.
  const auto find_in = [&](void* scope) {
    void* const first = dlsym(scope, function);
    const bool fits = first == nullptr || version.empty() || !defines_versions(first);
    return fits ? first : dlvsym(scope, function, version.c_str());
  };
  void* found = nullptr;
  // The global scope comes first, so that LD_PRELOAD holds.
  for (const char* scope : {static_cast<const char*>(nullptr), name.c_str()}) {
    void* const handle = found == nullptr ? dlopen(scope, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
    if (handle == nullptr) continue;
    found = find_in(handle);
    dlclose(handle);
  }
  // The file may count on its parent for the runtime, and the shim is in that parent's scope too.
  if (found == nullptr) found = find_in(RTLD_DEFAULT);
  dlerror();  // the program must not find an error of ours
  return as_word(found);
}

void LoadedFile::write_slot(Word slot, Word value) const {
  const auto protect = [&](int access) {
    if (!relro.contains(slot)) return;
    if (mprotect(as_pointer<void>(page_of(slot)), getpagesize(), access) == 0) return;
    throw kb::io_error(name, "change its table of imports");
  };
  protect(PROT_READ | PROT_WRITE);
  *as_pointer<Word>(slot) = value;
  protect(PROT_READ);
}

std::vector<LoadedFile> slimmed_files() {
  std::vector<LoadedFile> files;
  if (dl_iterate_phdr(add_if_slimmed, &files) != 0) throw std::bad_alloc();
  return files;
}

}  // namespace shim
