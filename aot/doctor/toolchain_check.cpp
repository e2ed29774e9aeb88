#include "aot/doctor/toolchain_check.h"

#include <fmt/core.h>

#include "aot/cache/folder.h"
#include "aot/job/check.h"
#include "aot/toolchain/toolchain.h"
#include "loader/runtime/runtime.h"
#include "support/host/atomic_file.h"
#include "support/host/files.h"

namespace aot {
namespace {

using Level = Finding::Level;

// The kernel's name is the version. It calls the device libraries, so that they are tried too.
constexpr std::string_view probe_source = R"(
#define JOIN(name, major, minor, patch) name##_##major##_##minor##_##patch
#define NAME(...) JOIN(__VA_ARGS__)
#ifdef __NVCC__
#define KERNEL NAME(CUDA, __CUDACC_VER_MAJOR__, __CUDACC_VER_MINOR__, __CUDACC_VER_BUILD__)
#else
#include <hip/hip_runtime.h>
#define KERNEL NAME(HIP, HIP_VERSION_MAJOR, HIP_VERSION_MINOR, HIP_VERSION_PATCH)
#endif
extern "C" __global__ void KERNEL(float* x) { x[threadIdx.x] = sinf(x[blockIdx.x]); }
)";

std::string first_error(std::string_view output) {
  for (const std::string_view line : kb::split(output, "\n")) {
    if (line.find("error") != std::string_view::npos) return "\n" + std::string(line);
  }
  return "";
}

// Returns what the job saw, such as "HIP 6.4.43483".
std::string compile_probe(Toolchain& toolchain, const Store& store, const std::string& arch) {
  const std::string source = store.scratch() + "probe.hip";
  kb::write_file(source, probe_source, kb::AtomicFile::Durability::unsynced);
  const Job job = {.arch = arch, .recipe = SourceRecipe{source}, .takes_only_kernel = true};
  const kb::Runner runner(store.folder(), std::chrono::minutes(5));
  const Arguments no_launcher;
  const JobContext context = {runner, no_launcher, store.scratch() + arch};
  const kb::ProcessResult result = toolchain.compile(job, context).process;
  kb::resume_interrupt();
  if (!result.ok()) throw kb::Error("the compiler " + result.how + first_error(result.output));
  std::string version =
      choose_symbol(job, check_object(job, kb::read_file(context.object()).value_or("")).symbols);
  std::ranges::replace(version, '_', '.');
  if (const size_t dot = version.find('.'); dot != std::string::npos) version[dot] = ' ';
  return version;
}

std::vector<Finding> check_toolchain(const ToolchainOptions& options, bool is_nvcc,
                                     const std::vector<std::string>& arches, Level if_unable,
                                     kb::Diagnostics& diagnostics) {
  const Store store(cache_folder({}, diagnostics));
  const auto toolchain = (is_nvcc ? make_nvcc : make_clang)(options, {store.folder()}, store);
  std::vector<Finding> findings = {{Level::ok, "toolchain", toolchain->description()}};
  if (!toolchain->warning().empty()) {
    findings.push_back({Level::warning, "ROCm", toolchain->warning(),
                        "name the folder that holds ROCm's include and lib, or unset it"});
  }
  std::string version;
  const std::vector<std::string> any_arch = {is_nvcc ? "sm_90" : "gfx90a"};
  for (const std::string& arch : arches.empty() ? any_arch : arches) {
    try {
      version = compile_probe(*toolchain, store, arch);
      if (!arches.empty()) findings.push_back({Level::ok, arch, "a kernel compiles"});
    } catch (const kb::Error& error) {
      findings.push_back(
          {if_unable, arch, error.what(),
           fmt::format("install a whole {} that supports {}, or name a compiler with "
                       "--compiler",
                       is_nvcc ? "CUDA" : "ROCm", arch)});
    }
  }
  if (!version.empty()) findings.front().text += "; jobs see " + version;
  return findings;
}

}  // namespace

std::vector<Finding> check_toolchains(const std::optional<std::string>& compiler,
                                      const std::set<std::string>& arches, Level if_unable,
                                      kb::Diagnostics& diagnostics) {
  ToolchainOptions options;
  if (compiler) options.slot_for(*compiler) = *compiler;
  std::vector<Finding> findings;
  for (const bool is_nvcc : {false, true}) {
    std::vector<std::string> own;
    std::ranges::copy_if(arches, std::back_inserter(own),
                         [&](const std::string& arch) { return kb::is_cuda(arch) == is_nvcc; });
    const bool is_wanted = compiler ? options.nvcc.has_value() == is_nvcc
                                    : arches.empty() && kb::prefers_cuda() == is_nvcc;
    if (own.empty() && !is_wanted) continue;
    try {
      std::ranges::move(check_toolchain(options, is_nvcc, own, if_unable, diagnostics),
                        std::back_inserter(findings));
    } catch (const kb::Error& error) {
      findings.push_back(
          {if_unable, "toolchain", error.what(),
           fmt::format("only `build` needs one: install {}, or name a compiler with --compiler",
                       is_nvcc ? "CUDA" : "ROCm")});
    }
  }
  return findings;
}

}  // namespace aot
