#include "aot/toolchain/rocm.h"

#include <vector>

#include <re2/re2.h>

#include "support/error.h"
#include "support/host/files.h"
#include "support/text.h"

namespace aot {
namespace {

// Debian spreads HIP over /usr, where clang finds it unaided.
bool is_rocm(const std::string& folder) {
  return !folder.empty() && folder != "/usr" && kb::is_file(folder + "/include/hip/hip_runtime.h");
}

// `prefix` is a Python environment's folder.
std::string installed_by_pip(const std::string& prefix) {
  for (const std::string& python : kb::entries_of(prefix + "/lib")) {
    if (!kb::name_of(python).starts_with("python3")) continue;
    for (const char* packages : {"/site-packages", "/dist-packages"}) {
      for (const char* package : {"/_rocm_sdk_devel", "/_rocm_sdk_core"}) {
        std::string folder = kb::real_path(python + packages + package);
        if (is_rocm(folder)) return folder;
      }
    }
  }
  return "";
}

std::string home_of(const std::string& program) {
  const std::string path = kb::real_path(program);
  // pip puts a Python script in bin/, which starts the program in the package.
  if (kb::is_script(path) &&
      kb::read_file(path).value_or("").find("rocm_sdk") != std::string::npos) {
    std::string folder = installed_by_pip(std::string(kb::folder_of(kb::folder_of(path))));
    if (!folder.empty()) return folder;
  }
  for (std::string folder = path; !(folder = kb::folder_of(folder)).empty();) {
    if (is_rocm(folder) && Rocm{folder}.clang()) return folder;
  }
  return "";
}

// A variable that leads to no ROCm is how to do without the others.
std::optional<Rocm> named_by_variables() {
  std::optional<Rocm> named;
  for (const std::string variable : {"ROCM_PATH", "ROCM_HOME"}) {
    const std::optional<std::string> value = kb::environment(variable.c_str());
    if (!value) continue;
    if (!named) named.emplace();
    const std::string folder = kb::real_path(*value);
    if (is_rocm(folder)) named->root = folder;
    if (is_rocm(folder) || folder == "/usr") break;
    named->warning = variable + " is " + kb::quote(*value) +
                     ", which is no ROCm: it has no include/hip/hip_runtime.h";
  }
  return named;
}

}  // namespace

Rocm Rocm::find(const std::string& compiler) {
  if (std::string own = home_of(compiler); !own.empty()) return {own};
  if (std::optional<Rocm> named = named_by_variables()) return *named;
  std::vector<std::string> folders;
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (const auto prefix = kb::environment(variable)) folders.push_back(installed_by_pip(*prefix));
  }
  folders.push_back(home_of(kb::find_program("hipcc", "").value_or("")));
  folders.push_back(kb::real_path("/opt/rocm"));
  const auto found = std::ranges::find_if(folders, is_rocm);
  return {found != folders.end() ? *found : ""};
}

std::optional<std::string> Rocm::clang() const {
  if (root.empty()) return std::nullopt;
  for (const char* place : {"/lib/llvm/bin/clang", "/llvm/bin/clang", "/bin/clang"}) {
    if (kb::is_program(root + place)) return root + place;
  }
  return std::nullopt;
}

std::string Rocm::hip_version() const {
  static const RE2 numbers(R"(HIP_VERSION_MAJOR\s+(\d+)\s+#define\s+HIP_VERSION_MINOR\s+(\d+))");
  const std::string header = kb::read_file(root + "/include/hip/hip_version.h").value_or("");
  std::string major;
  std::string minor;
  return RE2::PartialMatch(header, numbers, &major, &minor) ? major + "." + minor : "";
}

bool Rocm::has_version_file() const {
  return kb::is_file(root + "/share/hip/version") || kb::is_file(root + "/bin/.hipVersion");
}

std::string Rocm::device_libraries() const {
  if (root.empty()) return "";
  std::vector<std::string> folders = {root, root + "/lib/llvm", root + "/llvm", root + "/lib",
                                      root + "/lib64"};
  for (const char* versions : {"/lib/llvm/lib/clang", "/llvm/lib/clang", "/lib/clang"}) {
    for (const std::string& version : kb::entries_of(root + versions))
      folders.push_back(version + "/lib");
  }
  for (const std::string& folder : folders) {
    if (kb::is_file(folder + "/amdgcn/bitcode/ocml.bc")) return folder + "/amdgcn/bitcode";
  }
  return "";
}

}  // namespace aot
