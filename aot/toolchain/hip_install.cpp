#include "aot/toolchain/hip_install.h"

#include <set>
#include <utility>

#include <re2/re2.h>

#include "aot/cache/named_files.h"
#include "loader/gpu/target.h"
#include "support/error.h"
#include "support/host/files.h"

namespace aot {
namespace {

// Those that clang or hipcc turn into flags.
constexpr std::array steering_variables = {"CPATH",
                                           "CPLUS_INCLUDE_PATH",
                                           "CCC_OVERRIDE_OPTIONS",
                                           "HIP_PATH",
                                           "HIP_CLANG_PATH",
                                           "HIP_DEVICE_LIB_PATH",
                                           "HIPCC_COMPILE_FLAGS_APPEND",
                                           "COMPILER_PATH",
                                           "CLANG_NO_DEFAULT_CONFIG"};

bool is_elf(const std::string& path) { return kb::first_bytes(path, 4) == "\177ELF"; }

std::string prefix_of(const std::string& program) {
  return std::string(kb::folder_of(kb::folder_of(kb::real_path(program))));
}

bool are_old(const std::string& device_libraries) {
  return kb::is_file(device_libraries + "/ocml.bc") &&
         !kb::is_file(device_libraries + "/oclc_abi_version_600.bc");
}

std::string debian_device_libraries() {
  for (const char* machine : {"x86_64", "aarch64", "powerpc64le"}) {
    std::string folder = std::string("/usr/lib/") + machine + "-linux-gnu/amdgcn/bitcode";
    if (are_old(folder)) return folder;
  }
  const std::string of_debian_13 = "/usr/lib/llvm-17/lib/clang/17/amdgcn/bitcode";
  return are_old(of_debian_13) ? of_debian_13 : "";
}

bool is_given(const Arguments& flags, std::string_view flag) {
  return std::ranges::count(flags, flag) != 0;
}

// Each of these files holds one constant, and the libraries only ask which generation it is of.
std::string nearest_isa_library(const std::string& folder, const std::string& arch) {
  std::string own = "oclc_isa_version_" + arch.substr(3);
  if (kb::is_file(folder + "/" + own + ".bc")) return own;
  if (arch == "gfx9-generic") return "oclc_isa_version_900";
  if (arch == "gfx10-1-generic") return "oclc_isa_version_1010";
  return arch.starts_with("gfx9") ? "oclc_isa_version_940" : "oclc_isa_version_1030";
}

// They predate code object v6 and most of today's arches, so clang cannot choose among them.
Arguments flags_for_old_libraries(const std::string& folder, const std::string& arch, bool wave64,
                                  const Arguments& user_flags) {
  // hip_fp16.h counts on clang's headers for these two, which have since dropped them.
  Arguments flags = {"-D__llvm_amdgcn_rcp_f16=__builtin_amdgcn_rcph",
                     "-D__llvm_amdgcn_rcp_2f16(x)=((_Float16)1/(x))"};
  // The calling convention of v6 is that of v5.
  if (!kb::is_generic(arch)) flags.emplace_back("-mcode-object-version=5");
  if (is_given(user_flags, "-nogpulib") || is_given(user_flags, "--no-offloadlib")) return flags;
  flags.push_back("--rocm-device-lib-path=" + folder);
  const bool flushes = is_given(user_flags, "-fgpu-flush-denormals-to-zero");
  for (const std::string& library :
       Arguments{"hip", "ocml", "ockl", flushes ? "oclc_daz_opt_on" : "oclc_daz_opt_off",
                 "oclc_unsafe_math_off", "oclc_finite_only_off", "oclc_correctly_rounded_sqrt_on",
                 wave64 ? "oclc_wavefrontsize64_on" : "oclc_wavefrontsize64_off",
                 nearest_isa_library(folder, arch), "oclc_abi_version_500"}) {
    flags.push_back("--hip-device-lib=" + library + ".bc");
  }
  return flags;
}

void add_programs_behind(const std::string& program, std::vector<std::string>& programs) {
  if (std::ranges::count(programs, program) != 0) return;
  programs.push_back(program);
  if (!kb::is_script(program)) return;
  const std::string text = kb::read_file(program).value_or("");
  std::string_view before;
  for (const std::string_view word : kb::split(text, " \t\n\"'=;,()[]")) {
    if (word.empty()) continue;
    const bool follows_exec = std::exchange(before, word) == "exec";
    if (!follows_exec && kb::name_of(word).find("clang") == std::string_view::npos &&
        kb::name_of(word) != "hipcc")
      continue;
    if (const auto next = kb::find_program(std::string(word), ""))
      add_programs_behind(*next, programs);
  }
}

std::vector<std::string> config_files(const std::vector<std::string>& folders) {
  std::vector<std::string> files;
  for (const std::string& folder : folders) {
    std::ranges::copy_if(kb::entries_of(folder), std::back_inserter(files),
                         [](const std::string& file) { return file.ends_with(".cfg"); });
  }
  return files;
}

}  // namespace

HipInstall HipInstall::find(const std::optional<std::filesystem::path>& asked) {
  const std::string here = std::filesystem::current_path();
  std::optional<std::string> compiler;
  if (asked) {
    compiler = kb::find_program(*asked, here);
    if (!compiler && kb::is_program(*asked)) compiler = kb::path_from(here, asked->native());
    if (!compiler) throw kb::Error("--compiler", kb::quote(asked->native()) + " is not a program");
  }
  HipInstall install{.rocm = Rocm::find(compiler.value_or(""))};
  if (!compiler) compiler = install.rocm.clang();
  if (!compiler) compiler = kb::find_program("clang-22", here);
  if (!compiler) {
    throw kb::Error(
        "found no HIP compiler: no ROCm with a clang, and no clang-22 on the PATH. "
        "Name one with --compiler, or on Debian install clang-22, lld-22, libamdhip64-dev and "
        "rocm-device-libs (on Debian 13, rocm-device-libs-17)");
  }
  install.compiler = *compiler;
  const std::string program = kb::real_path(*compiler);
  install.is_clang = is_elf(program) && (kb::name_of(program).starts_with("clang") ||
                                         kb::name_of(program) == "amdllvm");
  install.device_libraries =
      install.rocm.root.empty() ? debian_device_libraries() : install.rocm.device_libraries();
  return install;
}

std::string HipInstall::describe() const {
  const std::string program = compiler + (is_clang ? "" : " (a wrapper)");
  if (!rocm.root.empty()) return program + ", with the ROCm in " + rocm.root;
  if (device_libraries.empty()) return program + ", with the HIP that it finds itself";
  return program + ", with Debian's HIP headers and the device libraries in " + device_libraries;
}

std::string HipInstall::home() const {
  if (!rocm.root.empty()) return rocm.root;
  return is_clang ? prefix_of(compiler) : "";
}

HipInstall HipInstall::named_by(const Arguments& user_flags) const {
  constexpr std::string_view prefix = "--rocm-path=";
  HipInstall install = *this;
  for (const std::string& flag : user_flags) {
    if (!flag.starts_with(prefix) || kb::real_path(flag.substr(prefix.size())) == "/usr") continue;
    install.rocm = {flag.substr(prefix.size())};
    const std::string own = install.rocm.device_libraries();
    if (!own.empty()) install.device_libraries = own;
  }
  return install;
}

Arguments HipInstall::flags(const std::string& arch, const Arguments& user_flags) const {
  const bool wave64 = kb::wave_size(arch) == 64 || is_given(user_flags, "-mwavefrontsize64");
  const bool is_rocms_own =
      !rocm.root.empty() && kb::real_path(compiler).starts_with(rocm.root + "/");
  Arguments flags;
  const auto add = [&](const Arguments& more) {
    flags.insert(flags.end(), more.begin(), more.end());
  };
  if (!rocm.root.empty()) add({"--rocm-path=" + rocm.root});
  // Clang would take it for HIP 3.5, and leave out its own headers for HIP.
  if (!rocm.root.empty() && !rocm.has_version_file() && !rocm.hip_version().empty()) {
    add({"--hip-version=" + rocm.hip_version()});
  }
  // HIP's headers before 7.0 need this macro, and clang 22 no longer has it.
  if (!is_rocms_own) add({std::string("-D__AMDGCN_WAVEFRONT_SIZE=") + (wave64 ? "64" : "32")});
  if (!is_rocms_own && are_old(device_libraries)) {
    add(flags_for_old_libraries(device_libraries, arch, wave64, user_flags));
  } else if (!device_libraries.empty() && device_libraries != rocm.root + "/amdgcn/bitcode" &&
             !kb::environment("HIP_DEVICE_LIB_PATH")) {
    // With --rocm-path, clang looks in that one folder.
    add({"--rocm-device-lib-path=" + device_libraries});
  }
  add(user_flags);
  // --rocm-path puts its headers last, behind a distribution's HIP in /usr/include.
  if (!rocm.root.empty()) add({"-isystem", rocm.root + "/include"});
  return flags;
}

std::vector<std::string> HipInstall::config_folders() const {
  std::vector<std::string> folders;
  for (const std::string& program : programs_behind(compiler)) {
    folders.emplace_back(kb::folder_of(kb::real_path(program)));
  }
  // Some distributions build clang to look in these too.
  std::ranges::copy_if(
      kb::entries_of("/etc"), std::back_inserter(folders),
      [](const std::string& path) { return kb::name_of(path).starts_with("clang"); });
  const std::string own = kb::environment("HOME").value_or("") + "/.config/clang";
  if (!kb::real_path(own).empty()) folders.push_back(own);
  return folders;
}

Arguments HipInstall::hidden_flags() const {
  Arguments flags = split_words(kb::environment("HIPCC_COMPILE_FLAGS_APPEND").value_or(""));
  const std::string edits = kb::environment("CCC_OVERRIDE_OPTIONS").value_or("");
  for (const std::string_view edit : kb::split(kb::trim(edits), " ")) {
    const size_t start = edit.starts_with('#') ? 2 : 1;  // after the sign that says where it goes
    if (edit.size() > start) flags.emplace_back(edit.substr(start));
  }
  static const RE2 flag_file(R"((?:[\s"']@|--config[= ]["']?)([^\s"'$]+))");
  for (const std::string& program : programs_behind(compiler)) {
    const std::string text = kb::is_script(program) ? kb::read_file(program).value_or("") : "";
    re2::StringPiece rest(text);
    for (std::string file; RE2::FindAndConsume(&rest, flag_file, &file);)
      flags.push_back("--config=" + file);
  }
  for (const std::string& file : config_files(config_folders())) flags.push_back(file);
  return flags;
}

Id HipInstall::identity(const Store& store) const {
  // Which of a ROCm's folders holds them, and not where the ROCm is.
  Fields fields(rocm.root.empty(),
                device_libraries.substr(std::min(rocm.root.size(), device_libraries.size())));
  for (const std::string& program : programs_behind(compiler)) {
    for (const std::string& file : files_of_program(program)) fields.add(content_id(store, file));
  }
  for (const std::string& file : config_files(config_folders()))
    fields.add(content_id(store, file));
  for (const char* variable : steering_variables)
    fields.add(kb::environment(variable).value_or(""));
  // Clang takes the C++ library of the newest GCC.
  for (const std::string& machine : kb::entries_of("/usr/lib/gcc"))
    fields.add(kb::entries_of(machine));
  return fields.id();
}

std::vector<std::string> programs_behind(const std::string& program) {
  std::vector<std::string> programs;
  add_programs_behind(program, programs);
  return programs;
}

std::vector<std::string> files_of_program(const std::string& program) {
  std::set<std::string> libraries;
  if (is_elf(program)) {
    for (const std::string& path : kb::entries_of(prefix_of(program) + "/lib")) {
      if (kb::name_of(path).starts_with("libLLVM.so.") ||
          kb::name_of(path).starts_with("libclang-cpp.so.")) {
        libraries.insert(kb::real_path(path));
      }
    }
  }
  libraries.erase("");
  std::vector<std::string> files = {kb::real_path(program)};
  files.insert(files.end(), libraries.begin(), libraries.end());
  return files;
}

}  // namespace aot
