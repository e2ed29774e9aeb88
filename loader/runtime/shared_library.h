#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kb {

// The library of an installation that the environment `variable` names.
struct NamedLibrary {
  std::string variable;
  std::string path;
};

// A library that stays loaded for the life of the process: GPU runtimes do not survive dlclose.
class SharedLibrary {
 public:
  // Takes the library that the environment `variable` names, else a copy that the process has
  // already loaded, else `named`, else the first of `candidates` that opens. One that a variable
  // names is never passed over. Throws KB_NO_RUNTIME with all that it tried. `stem` is the start of
  // the library's file name.
  SharedLibrary(const char* variable, std::string_view stem,
                const std::vector<std::string>& candidates,
                const std::optional<NamedLibrary>& named = std::nullopt);

  // Whether the process has loaded a library whose file name starts with `stem`.
  static bool is_loaded(std::string_view stem);

  const std::string& path() const { return path_; }

  // Null if the library has no such function.
  template <typename Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(find_symbol(name));
  }

 private:
  void* find_symbol(const char* name) const;

  void* handle_ = nullptr;
  std::string path_;
};

// A function of a GPU library, all of which return a status. Its address is null if it is missing.
template <typename... Parameters>
struct LibraryFunction {
  LibraryFunction(const SharedLibrary& library, const char* symbol)
      : name(symbol), address(library.find<int(Parameters...)>(symbol)) {}

  const char* name;
  int (*address)(Parameters...);
};

}  // namespace kb
