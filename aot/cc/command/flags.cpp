#include "aot/cc/command/flags.h"

#include <algorithm>
#include <array>
#include <optional>

#include "support/text.h"

namespace aot::cc {
namespace {

enum class Value { none, follows, joins };  // either of the last two may come after '=' or a space

struct Rule {
  Role role;
  Value value;
  std::string_view names;
};

using enum Role;

constexpr auto common_rules = std::to_array<Rule>({
    {compile, Value::none, "-c --compile"},
    {depfile_kind, Value::none, "-MD -MMD"},
    {depfile_phony, Value::none, "-MP"},
    {include_folder, Value::joins, "-I"},
    {forced_include, Value::follows, "-include"},
    {macro, Value::joins, "-D -U"},
    {known, Value::joins, "-L"},
});

constexpr auto clang_rules = std::to_array<Rule>({
    {output, Value::joins, "-o"},
    {language, Value::joins, "-x"},
    {arch, Value::follows, "--offload-arch --amdgpu-target --cuda-gpu-arch"},
    {depfile_path, Value::joins, "-MF"},
    {depfile_target, Value::joins, "-MT -MQ"},
    {colour, Value::none,
     "-fcolor-diagnostics -fno-color-diagnostics -fdiagnostics-color -fno-diagnostics-color "
     "-fdiagnostics-color=always -fdiagnostics-color=never -fdiagnostics-color=auto"},
    {include_folder, Value::joins, "-isystem -iquote -idirafter -cxx-isystem"},
    {forced_include, Value::follows, "--include -imacros"},
    {prefix_map, Value::follows, "-ffile-prefix-map -fdebug-prefix-map -fmacro-prefix-map"},
    {known, Value::follows,
     "--rocm-path --hip-path --rocm-device-lib-path --hip-device-lib-path --hip-device-lib "
     "--gcc-toolchain --gcc-install-dir --sysroot -resource-dir -target --target -cuid "
     "-fdebug-compilation-dir -ffile-compilation-dir -fcoverage-prefix-map"},
    {other, Value::follows, "-mllvm -Xclang -Xarch_device -Xarch_host -Xoffload-linker --param"},
});

constexpr auto nvcc_rules = std::to_array<Rule>({
    {compile, Value::none, "-dc --device-c"},
    {response_file, Value::follows, "--options-file -optf"},
    {output, Value::follows, "-o --output-file"},
    {language, Value::follows, "-x --x"},
    {arch, Value::follows, "-gencode --generate-code -code --gpu-code"},
    {virtual_arch, Value::follows, "-arch --gpu-architecture"},
    {depfile_kind, Value::none,
     "--generate-dependencies-with-compile --generate-nonsystem-dependencies-with-compile"},
    {depfile_path, Value::follows, "-MF --dependency-output"},
    {depfile_target, Value::follows, "-MT --dependency-target-name"},
    {depfile_phony, Value::none, "--generate-dependency-targets"},
    {include_folder, Value::follows, "--include-path -isystem --system-include"},
    {forced_include, Value::follows, "--pre-include"},
    {macro, Value::follows, "--define-macro --undefine-macro"},
    {host_compiler, Value::follows, "-ccbin --compiler-bindir"},
    {known, Value::follows,
     "-Xptxas --ptxas-options -Xfatbin -t --threads -std --std -maxrregcount --maxrregcount "
     "-diag-suppress --diag-suppress -default-stream --default-stream -cudart --cudart -Werror "
     "--Werror -split-compile --split-compile --compress-mode"},
    {other, Value::follows,
     "-Xcompiler --compiler-options -Xcudafe -rdc --relocatable-device-code"},
});

// A name that ends in '*' stands for all that start so. Leading dashes do not count.
constexpr std::string_view unsupported_names =
    // They make something else than a plain object.
    "E S M MM MG MV MJ* emit-* fsyntax-only fdriver-only analyze genco offload-device-only "
    "offload-host-only cuda-device-only cuda-host-only offload-new-driver no-offload-arch* "
    "no-cuda-gpu-arch* fgpu-rdc fcuda-rdc flto* foffload-lto* fembed-* cubin ptx fatbin cuda "
    "optix-ir ltoir dc device-c dlink device-link dlto dlink-time-opt rdc=true "
    "relocatable-device-code=true run lib "
    // They print, or write more files.
    "v H ### verbose version help dryrun print-* dump* fdump-* ast-* save-* keep* time time-* "
    "time=* stats ftime-* fproc-stat-* fstack-usage fsave-opt* foptimization-record* "
    "serialize-diag* gsplit-dwarf* split-dwarf-* coverage ftest-coverage fcoverage-mapping odir* "
    "output-directory* objtemp objdir-as-tempdir Wp,* Wa,* "
    // They read files that they need not name, or put the command line in the object.
    "B* config* load fplugin* fpass-plugin* fmodule* fcxx-modules include-pch fprofile-* "
    "fcs-profile* fauto-profile* fmemory-profile* fsanitize* fxray-* frecord-* grecord-* "
    "record-command-line dwarf-debug-flags funique-internal-linkage-names";

// Without allocating: a command that only passes through must not wait for us.
bool any_name(std::string_view names, const auto& fits) {
  for (size_t end = 0; !names.empty(); names.remove_prefix(std::min(end + 1, names.size()))) {
    end = std::min(names.find(' '), names.size());
    if (fits(names.substr(0, end))) return true;
  }
  return false;
}

// Takes the flag at the start of `words` if it is one of the rule's.
std::optional<Flag> match(const Rule& rule, std::span<const std::string> words) {
  const std::string& word = words[0];
  std::optional<Flag> flag;
  any_name(rule.names, [&](std::string_view name) {
    if (!word.starts_with(name)) return false;
    const std::string rest = word.substr(name.size());
    if (rule.value == Value::none) {
      if (rest.empty()) flag = {rule.role, {word}, word};
    } else if (rest.empty()) {
      flag = words.size() > 1 ? Flag{rule.role, {word, words[1]}, words[1]}
                              : Flag{unsupported, {word}};
    } else if (rule.value == Value::joins || rest.starts_with('=')) {
      flag = {rule.role, {word}, rest.substr(rule.value == Value::joins ? 0 : 1)};
    }
    return flag.has_value();
  });
  return flag;
}

Flag read_flag(std::span<const std::string> words, Driver driver) {
  const std::string& word = words[0];
  if (word.starts_with('@')) {
    return {driver == Driver::nvcc ? unsupported : response_file, {word}, word.substr(1)};
  }
  if (word == "-" || !word.starts_with('-')) return {input, {word}, word};
  using Rules = std::span<const Rule>;
  for (const Rules rules :
       {Rules(common_rules), driver == Driver::nvcc ? Rules(nvcc_rules) : Rules(clang_rules)}) {
    for (const Rule& rule : rules) {
      if (std::optional<Flag> flag = match(rule, words)) return std::move(*flag);
    }
  }
  if (word.starts_with("-Xarch_") && words.size() > 1) return {other, {word, words[1]}, words[1]};
  return {other, {word}, word};
}

bool hides_unsupported(const Flag& flag, Driver driver) {
  if (flag.role == include_folder || flag.role == forced_include) {
    // A folder in the sysroot, and a list for nvcc.
    return flag.value.starts_with('=') ||
           (driver == Driver::nvcc && flag.value.find_first_of(",\"") != std::string::npos);
  }
  if (flag.role == arch || flag.role == virtual_arch) {
    return driver == Driver::nvcc &&
           (flag.value == "native" || flag.value.find("lto_") != std::string::npos);
  }
  return flag.role == other &&
         (is_unsupported(kb::join(flag.words, "=")) ||
          std::ranges::any_of(kb::split(flag.value, ", '\""), is_unsupported) ||
          is_unsupported(flag.value));
}

}  // namespace

bool is_unsupported(std::string_view word) {
  if (!word.starts_with('-')) return false;
  word.remove_prefix(std::min(word.find_first_not_of('-'), word.size()));
  return word.empty() || any_name(unsupported_names, [&](std::string_view name) {
           return name.ends_with('*') ? word.starts_with(name.substr(0, name.size() - 1))
                                      : word == name;
         });
}

std::vector<Flag> read_flags(std::span<const std::string> words, Driver driver) {
  std::vector<Flag> flags;
  while (!words.empty()) {
    Flag flag = read_flag(words, driver);
    words = words.subspan(flag.words.size());
    // nvcc's -dc compiles, as -c does, but for the device's linker.
    if (flag.role == compile && is_unsupported(flag.value))
      flags.push_back({unsupported, flag.words});
    if (hides_unsupported(flag, driver)) flag.role = unsupported;
    flags.push_back(std::move(flag));
  }
  return flags;
}

}  // namespace aot::cc
