#include "aot/hook/variables.h"

#include "aot/hook/overlay.h"
#include "support/host/atomic_file.h"
#include "support/host/files.h"
#include "support/text.h"

namespace aot {
namespace {

using Names = std::set<std::string>;

// PyTorch writes sm_90a as 9.0a.
std::string capability(const std::string& arch) {
  std::string number = arch.substr(3);
  return number.insert(kb::plain_arch(arch).size() - 4, ".");
}

// Where AITER and PyTorch would look.
std::optional<std::string> find_hipcc() {
  for (const char* variable : {"ROCM_HOME", "ROCM_PATH"}) {
    if (const auto home = kb::environment(variable))
      return kb::find_program(*home + "/bin/hipcc", kb::current_folder());
  }
  const std::optional<std::string> on_path = kb::find_program("hipcc", kb::current_folder());
  if (!on_path) return kb::find_program("/opt/rocm/bin/hipcc", "");
  const std::string real = kb::real_path(*on_path);
  return kb::name_of(real) == "hipcc" ? real : *on_path;
}

std::optional<std::string> find_nvcc() {
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const auto home = kb::environment(variable))
      return kb::find_program(*home + "/bin/nvcc", "");
  }
  const std::optional<std::string> on_path = kb::find_program("nvcc", kb::current_folder());
  return on_path ? on_path : kb::find_program("/usr/local/cuda/bin/nvcc", "");
}

std::string clang_folder_of(const std::string& hipcc) {
  if (const auto chosen = kb::environment("HIP_CLANG_PATH")) return *chosen;
  const std::string hipconfig = kb::path_from(kb::folder_of(hipcc), "hipconfig");
  const kb::ProcessResult answer =
      kb::Runner(kb::current_folder(), std::chrono::seconds(20)).run({hipconfig, "--hipclangpath"});
  kb::resume_interrupt();
  return answer.ok() ? std::string(kb::split(kb::trim(answer.output), "\n").back()) : "";
}

class Hooks {
 public:
  explicit Hooks(cc::Settings& settings) : settings_(settings) {}

  Variables variables() && {
    quoted_for_shell(launcher_);
    for (const std::string language : {"HIP", "CUDA", "CXX"}) {
      const std::string name = "CMAKE_" + language + "_COMPILER_LAUNCHER";
      const std::optional<std::string> own = kb::environment(name.c_str());
      variables_[name] = launcher_ + ";cc" + (own ? ";" + *own : "");
    }
    const bool is_amd = !std::ranges::all_of(settings_.arches, kb::is_cuda);
    const std::optional<std::string> compiler = is_amd ? find_hipcc() : find_nvcc();
    const std::optional<std::string> own = kb::environment("PYTORCH_NVCC");
    variables_["PYTORCH_NVCC"] = quoted_for_shell(launcher_) + " cc " +
                                 (own        ? *own
                                  : compiler ? quoted_for_shell(*compiler)
                                  : is_amd   ? "hipcc"
                                             : "nvcc");
    if (is_amd) hook_hipcc(compiler);
    return std::move(variables_);
  }

 private:
  std::string overlay(const std::string& programs) {
    std::string folder = make_overlay(programs, launcher_, *settings_.cache_dir);
    settings_.overlays[folder] = kb::folder_of(programs);
    return folder;
  }

  void set(const char* name, const std::string& value) {
    settings_.variables[name] = kb::environment(name).value_or("");
    variables_[name] = value;
  }

  void hook_hipcc(const std::optional<std::string>& of_rocm) {
    const std::optional<std::string> on_path = kb::find_program("hipcc", kb::current_folder());
    if (of_rocm) set("ROCM_HOME", overlay(std::string(kb::folder_of(*of_rocm))));
    if (on_path) {
      set("PATH", overlay(std::string(kb::folder_of(*on_path))) +
                      "/.path:" + kb::environment("PATH").value_or(""));
    }
    // A hipcc that is run by its own path is caught one step later, at its clang.
    if (!of_rocm && !on_path) return;
    const std::string folder = kb::real_path(clang_folder_of(of_rocm ? *of_rocm : *on_path));
    if (kb::is_program(folder + "/clang++") || kb::is_program(folder + "/clang"))
      set("HIP_CLANG_PATH", kb::path_from(overlay(folder), kb::name_of(folder)));
  }

  cc::Settings& settings_;
  std::string launcher_ = kb::real_path("/proc/self/exe");
  Variables variables_;
};

}  // namespace

Variables target_variables(const std::set<kb::Target>& targets, const std::string& folder) {
  Names amd;
  Names nvidia;
  Names amd_targets;
  Names counts;
  for (const kb::Target& target : targets) {
    (kb::is_cuda(target.arch) ? nvidia : amd).insert(target.arch);
    if (kb::is_cuda(target.arch)) continue;
    amd_targets.insert(target.str());
    counts.insert(std::to_string(target.cu_count));
  }
  Variables variables;
  if (!amd.empty()) {
    for (const char* name : {"GPU_ARCHS", "PYTORCH_ROCM_ARCH", "GPU_TARGETS", "AMDGPU_TARGETS"})
      variables[name] = kb::join(amd, ";");
    variables["HCC_AMDGPU_TARGET"] = kb::join(amd, ",");
    variables["AITER_GPU_TARGETS"] = kb::join(amd_targets, ";");
    variables["CU_NUM"] = counts.size() == 1 ? *counts.begin() : "";  // it holds for all arches
    // rocm_agent_enumerator reads it, and CMake takes its default arches from that.
    kb::write_file(variables["ROCM_TARGET_LST"] = folder + "/target.lst",
                   kb::join(amd, "\n") + "\n", kb::AtomicFile::Durability::unsynced);
  }
  if (!nvidia.empty()) {
    variables["TORCH_CUDA_ARCH_LIST"] = kb::join(nvidia, ";", capability);
    variables["CUDAARCHS"] =
        kb::join(nvidia, ";", [](const std::string& arch) { return arch.substr(3) + "-real"; });
  }
  return variables;
}

Variables hook_variables(cc::Settings& settings) { return Hooks(settings).variables(); }

}  // namespace aot
