#include "loader/runtime/shared_library.h"

#include <dlfcn.h>
#include <link.h>

#include <kbundle/kbundle.h>

#include "support/error.h"
#include "support/text.h"

namespace kb {
namespace {

// PyTorch's wheels load a private copy by its path. Opening ours by name would map a second runtime
// beside it, which would know nothing of the first one's devices, streams and memory.
const char* find_loaded(std::string_view stem) {
  struct Search {
    std::string_view stem;
    const char* found;
  } search = {stem, nullptr};
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t /*size*/, void* context) {
        auto& wanted = *static_cast<Search*>(context);
        const std::string_view path = library->dlpi_name;
        if (!path.substr(path.rfind('/') + 1).starts_with(wanted.stem)) return 0;
        wanted.found = library->dlpi_name;
        return 1;
      },
      &search);
  return search.found;
}

}  // namespace

SharedLibrary::SharedLibrary(const char* variable, std::string_view stem,
                             const std::vector<std::string>& candidates,
                             const std::optional<NamedLibrary>& named) {
  std::string failures;
  const auto try_open = [&](const std::string& path, int flags) {
    handle_ = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL | flags);
    const char* const failure = handle_ == nullptr ? dlerror() : nullptr;
    if (failure != nullptr) failures.append("\n  ").append(printable(failure));
    return handle_ != nullptr;
  };

  if (const auto chosen = environment(variable)) {
    if (!try_open(*chosen, 0)) {
      throw Error(KB_NO_RUNTIME, variable, "cannot open the library that it names:" + failures);
    }
  } else if (const char* loaded = find_loaded(stem); !loaded || !try_open(loaded, RTLD_NOLOAD)) {
    if (named && !try_open(named->path, 0)) {
      throw Error(KB_NO_RUNTIME, named->variable,
                  "cannot open " + printable(named->path) +
                      "; repair it, or name another library in " + variable + ":" + failures);
    }
    if (!named &&
        std::ranges::none_of(candidates, [&](const auto& path) { return try_open(path, 0); })) {
      throw Error(KB_NO_RUNTIME, "found no " + std::string(stem) + "; install it, or name it in " +
                                     variable + ". Tried:" + failures);
    }
  }
  link_map* map = nullptr;
  if (dlinfo(handle_, RTLD_DI_LINKMAP, &map) == 0) path_ = map->l_name;
}

bool SharedLibrary::is_loaded(std::string_view stem) { return find_loaded(stem) != nullptr; }

void* SharedLibrary::find_symbol(const char* name) const { return dlsym(handle_, name); }

}  // namespace kb
