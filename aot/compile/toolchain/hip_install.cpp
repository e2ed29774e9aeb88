#include "aot/compile/toolchain/hip_install.h"

#include <fstream>
#include <set>
#include <utility>

#include <re2/re2.h>

#include "aot/compile/cache/named_files.h"
#include "aot/compile/files.h"
#include "loader/error.h"
#include "loader/target.h"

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

std::string first_bytes(const std::string& path) {
  std::string bytes(4, '\0');
  std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes));
  return bytes;
}

bool is_script(const std::string& path) { return first_bytes(path).starts_with("#!"); }

std::string prefix_of(const std::string& program) {
  return std::string(folder_of(folder_of(real_path(program))));
}

std::optional<std::string> clang_in(const std::string& rocm) {
  for (const char* place : {"/lib/llvm/bin/clang", "/llvm/bin/clang", "/bin/clang"}) {
    if (is_program(rocm + place)) return rocm + place;
  }
  return std::nullopt;
}

// Debian spreads HIP over /usr, where clang finds it unaided.
bool is_rocm(const std::string& folder) {
  return folder != "/usr" && is_file(folder + "/include/hip/hip_runtime.h");
}

std::string find_rocm(const std::string& compiler) {
  const std::string program = real_path(compiler);
  for (std::string_view folder = program; !(folder = folder_of(folder)).empty();) {
    if (is_rocm(std::string(folder)) && clang_in(std::string(folder))) return std::string(folder);
  }
  for (const char* variable : {"ROCM_PATH", "ROCM_HOME"}) {
    // A variable that leads to no ROCm is how to do without the one in /opt.
    if (const auto folder = kb::environment(variable)) {
      return is_rocm(real_path(*folder)) ? real_path(*folder) : "";
    }
  }
  return is_rocm("/opt/rocm") ? real_path("/opt/rocm") : "";
}

std::string find_old_bitcode() {
  for (const char* machine : {"x86_64", "aarch64", "powerpc64le"}) {
    std::string folder = std::string("/usr/lib/") + machine + "-linux-gnu/amdgcn/bitcode";
    if (is_file(folder + "/ocml.bc") && !is_file(folder + "/oclc_abi_version_600.bc"))
      return folder;
  }
  return "";
}

// Each of these files holds one constant, and the libraries only ask which generation it is of.
std::string nearest_isa_library(const std::string& folder, const std::string& arch) {
  std::string own = "oclc_isa_version_" + arch.substr(3);
  if (is_file(folder + "/" + own + ".bc")) return own;
  if (arch == "gfx9-generic") return "oclc_isa_version_900";
  if (arch == "gfx10-1-generic") return "oclc_isa_version_1010";
  return arch.starts_with("gfx9") ? "oclc_isa_version_940" : "oclc_isa_version_1030";
}

// A program and, if it is a script, the compilers that it names and whatever it hands over to with
// `exec`. Which program a name leads to can change while the script does not.
void add_programs_behind(const std::string& program, std::vector<std::string>& programs) {
  if (std::ranges::count(programs, program) != 0) return;
  programs.push_back(program);
  if (!is_script(program)) return;
  const std::string text = read_file(program).value_or("");
  std::string_view before;
  for (const std::string_view word : kb::split(text, " \t\n\"'=;,()[]")) {
    if (word.empty()) continue;
    const bool follows_exec = std::exchange(before, word) == "exec";
    if (!follows_exec && name_of(word).find("clang") == std::string_view::npos &&
        name_of(word) != "hipcc")
      continue;
    if (const auto next = find_program(std::string(word), "")) add_programs_behind(*next, programs);
  }
}

std::vector<std::string> programs_behind(const std::string& program) {
  std::vector<std::string> programs;
  add_programs_behind(program, programs);
  return programs;
}

std::vector<std::string> config_files(const std::vector<std::string>& folders) {
  std::vector<std::string> files;
  for (const std::string& folder : folders) {
    std::ranges::copy_if(entries_of(folder), std::back_inserter(files),
                         [](const std::string& file) { return file.ends_with(".cfg"); });
  }
  return files;
}

}  // namespace

HipInstall HipInstall::find(const std::optional<std::filesystem::path>& asked) {
  const std::string here = std::filesystem::current_path();
  std::optional<std::string> compiler;
  if (asked) {
    compiler = find_program(*asked, here);
    if (!compiler && is_program(*asked)) compiler = path_from(here, asked->native());
    if (!compiler) throw kb::Error("--compiler", kb::quote(asked->native()) + " is not a program");
  }
  HipInstall install{.rocm = find_rocm(compiler.value_or(""))};
  if (!compiler && !install.rocm.empty()) compiler = clang_in(install.rocm);
  if (!compiler) compiler = find_program("clang-22", here);
  if (!compiler) {
    throw kb::Error(
        "found no HIP compiler: no clang in ROCM_PATH or /opt/rocm, and no clang-22 on the PATH. "
        "Name one with --compiler, or on Debian install clang-22, lld-22, libamdhip64-dev and "
        "rocm-device-libs");
  }
  install.compiler = *compiler;
  const std::string program = real_path(*compiler);
  install.is_clang = first_bytes(program) == "\177ELF" &&
                     (name_of(program).starts_with("clang") || name_of(program) == "amdllvm");
  if (install.rocm.empty()) install.old_bitcode = find_old_bitcode();
  return install;
}

std::string HipInstall::describe() const {
  const std::string program = compiler + (is_clang ? "" : " (a wrapper)");
  if (!rocm.empty()) return program + ", with the ROCm in " + rocm;
  if (old_bitcode.empty()) return program + ", with the HIP that it finds itself";
  return program + ", with Debian's HIP headers and the device libraries in " + old_bitcode;
}

std::string HipInstall::home() const {
  if (!rocm.empty()) return rocm;
  return is_clang ? prefix_of(compiler) : "";
}

Arguments HipInstall::flags(const std::string& arch, const Arguments& user_flags) const {
  const auto is_given = [&](const char* flag) { return std::ranges::count(user_flags, flag) != 0; };
  const bool wave64 = kb::wave_size(arch) == 64 || is_given("-mwavefrontsize64");
  Arguments flags;
  if (!rocm.empty()) flags.push_back("--rocm-path=" + rocm);
  // HIP's headers before 7.0 need this macro, and clang 22 no longer has it.
  if (rocm.empty() || !real_path(compiler).starts_with(rocm + "/")) {
    flags.push_back(std::string("-D__AMDGCN_WAVEFRONT_SIZE=") + (wave64 ? "64" : "32"));
  }
  if (old_bitcode.empty()) return flags;

  // hip_fp16.h counts on clang's headers for these two, which have since dropped them.
  flags.emplace_back("-D__llvm_amdgcn_rcp_f16=__builtin_amdgcn_rcph");
  flags.emplace_back("-D__llvm_amdgcn_rcp_2f16(x)=((_Float16)1/(x))");
  // These libraries predate v6, whose calling convention is that of v5, and most of today's arches.
  if (!kb::is_generic(arch)) flags.emplace_back("-mcode-object-version=5");
  if (is_given("-nogpulib") || is_given("--no-offloadlib")) return flags;
  flags.push_back("--rocm-device-lib-path=" + old_bitcode);
  for (const std::string& library :
       Arguments{"hip", "ocml", "ockl", "oclc_daz_opt_off", "oclc_unsafe_math_off",
                 "oclc_finite_only_off", "oclc_correctly_rounded_sqrt_on",
                 wave64 ? "oclc_wavefrontsize64_on" : "oclc_wavefrontsize64_off",
                 nearest_isa_library(old_bitcode, arch), "oclc_abi_version_500"}) {
    flags.push_back("--hip-device-lib=" + library + ".bc");
  }
  return flags;
}

std::vector<std::string> HipInstall::config_folders() const {
  std::vector<std::string> folders;
  for (const std::string& program : programs_behind(compiler)) {
    folders.emplace_back(folder_of(real_path(program)));
  }
  // Some distributions build clang to look in these too.
  std::ranges::copy_if(entries_of("/etc"), std::back_inserter(folders),
                       [](const std::string& path) { return name_of(path).starts_with("clang"); });
  const std::string own = kb::environment("HOME").value_or("") + "/.config/clang";
  if (!real_path(own).empty()) folders.push_back(own);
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
    const std::string text = is_script(program) ? read_file(program).value_or("") : "";
    re2::StringPiece rest(text);
    for (std::string file; RE2::FindAndConsume(&rest, flag_file, &file);)
      flags.push_back("--config=" + file);
  }
  for (const std::string& file : config_files(config_folders())) flags.push_back(file);
  return flags;
}

Id HipInstall::identity(const Store& store) const {
  Fields fields(rocm.empty(), old_bitcode.empty());
  for (const std::string& program : programs_behind(compiler)) {
    for (const std::string& file : files_of_program(program)) fields.add(content_id(store, file));
  }
  for (const std::string& file : config_files(config_folders()))
    fields.add(content_id(store, file));
  for (const char* variable : steering_variables)
    fields.add(kb::environment(variable).value_or(""));
  // Clang takes the C++ library of the newest GCC.
  for (const std::string& machine : entries_of("/usr/lib/gcc")) fields.add(entries_of(machine));
  return fields.id();
}

std::vector<std::string> files_of_program(const std::string& program) {
  std::set<std::string> libraries;
  if (first_bytes(program) == "\177ELF") {
    for (const std::string& path : entries_of(prefix_of(program) + "/lib")) {
      if (name_of(path).starts_with("libLLVM.so.") ||
          name_of(path).starts_with("libclang-cpp.so.")) {
        libraries.insert(real_path(path));
      }
    }
  }
  libraries.erase("");
  std::vector<std::string> files = {real_path(program)};
  files.insert(files.end(), libraries.begin(), libraries.end());
  return files;
}

}  // namespace aot
