#include "loader/runtime/rocm_install.h"

#include <dirent.h>
#include <sys/stat.h>

#include <array>
#include <memory>

#include "support/text.h"

namespace kb {
namespace {

// Newest first. Runtime packages hold only the soname, and not the link that ends in ".so".
constexpr std::array library_names = {"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5",
                                      "libamdhip64.so"};

// The paths of the folder's entries whose names contain `part`, sorted.
std::vector<std::string> entries(const std::string& folder, std::string_view part) {
  const auto close = [](DIR* open) { closedir(open); };
  const std::unique_ptr<DIR, decltype(close)> listing(opendir(folder.c_str()), close);
  std::vector<std::string> paths;
  while (const dirent* const entry = listing ? readdir(listing.get()) : nullptr) {
    if (std::string_view(entry->d_name).find(part) != std::string_view::npos) {
      paths.push_back(folder + "/" + entry->d_name);
    }
  }
  std::ranges::sort(paths);
  return paths;
}

std::optional<std::string> library_in(const std::string& rocm) {
  // A distribution's ROCm is /usr, with lib64 on Fedora and a multiarch folder on Debian.
  std::vector<std::string> folders = entries(rocm + "/lib", "-linux-gnu");
  folders.insert(folders.begin(), {rocm + "/lib", rocm + "/lib64"});
  for (const std::string& folder : folders) {
    for (const char* name : library_names) {
      // A dangling link counts, so that a broken ROCm is reported as one.
      struct stat status{};
      std::string path = folder + "/" + name;
      if (lstat(path.c_str(), &status) == 0) return path;
    }
  }
  return std::nullopt;
}

std::vector<std::string> site_packages() {
  std::vector<std::string> folders;
  // The Python package sets this, since an interpreter may run with no environment activated.
  const std::string listed = environment("KBUNDLE_SITE_PACKAGES").value_or("");
  for (const std::string_view folder : split(listed, ":")) {
    if (!folder.empty()) folders.emplace_back(folder);
  }
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    const std::optional<std::string> prefix = environment(variable);
    if (!prefix) continue;
    for (const char* lib : {"/lib", "/lib64"}) {
      for (const std::string& python : entries(*prefix + lib, "python3")) {
        folders.push_back(python + "/site-packages");
      }
    }
  }
  return folders;
}

}  // namespace

std::optional<NamedLibrary> named_hip_library() {
  for (const char* variable : {"ROCM_PATH", "ROCM_HOME"}) {
    const std::optional<std::string> rocm = environment(variable);
    if (const auto path = rocm ? library_in(*rocm) : std::nullopt) return {{variable, *path}};
  }
  return std::nullopt;
}

std::vector<std::string> hip_library_candidates() {
  std::vector<std::string> paths;
  const auto add = [&](const std::string& rocm) {
    if (const auto path = library_in(rocm)) paths.push_back(*path);
  };
  for (const std::string& folder : site_packages()) {
    add(folder + "/_rocm_sdk_core");  // the copy that PyTorch loads
    add(folder + "/_rocm_sdk_devel");
  }
  add("/opt/rocm");
  paths.insert(paths.end(), library_names.begin(), library_names.end());
  return paths;
}

}  // namespace kb
