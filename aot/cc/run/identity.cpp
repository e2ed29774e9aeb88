#include "aot/cc/run/identity.h"

#include <set>

#include "aot/cache/tokens.h"
#include "aot/toolchain/cuda_install.h"
#include "aot/toolchain/hip_install.h"
#include "support/host/files.h"

namespace aot::cc {
namespace {

bool steers_hip(std::string_view name) {
  constexpr std::array starts = {"HIP",           "HCC_",         "ROCM_PATH",  "CLANG",
                                 "CCC_",          "AMD_",         "DEVICE_LIB", "CPATH",
                                 "CPLUS_INCLUDE", "COMPILER_PATH"};
  return !name.ends_with("VISIBLE_DEVICES") &&
         std::ranges::any_of(starts, [&](const char* start) { return name.starts_with(start); });
}

std::string scripts_behind(const std::string& compiler) {
  std::string text;
  for (const std::string& program : programs_behind(compiler)) {
    if (kb::is_script(program)) text += kb::read_file(program).value_or("") + "\n";
  }
  return text;
}

bool has_word(std::string_view text, std::string_view word) {
  for (size_t at = 0; (at = text.find(word, at + 1)) != std::string_view::npos;) {
    if (!is_word_character(text[at - 1]) && !is_word_character(text[at + word.size()])) return true;
  }
  return false;
}

Arguments variables_for(const Invocation& invocation, const std::string& scripts) {
  Arguments variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    const std::string_view name = variable.substr(0, variable.find('='));
    if ((invocation.driver != Driver::nvcc && steers_hip(name)) ||
        (name.size() > 1 && has_word(scripts, name))) {
      variables.emplace_back(variable);
    }
  }
  std::ranges::sort(variables);
  return variables;
}

}  // namespace

Arguments steering_variables(const Invocation& invocation) {
  return variables_for(invocation, scripts_behind(invocation.compiler));
}

Id driver_identity(const Invocation& invocation, const Anchors& anchors, const Store& store) {
  const std::string scripts = scripts_behind(invocation.compiler);
  Fields fields(invocation.driver == Driver::nvcc ? CudaInstall(invocation.compiler).identity(store)
                                                  : HipInstall{invocation.compiler}.identity(store),
                variables_for(invocation, scripts));
  // A script may take flags from a file: one that it names whole, or one beside it.
  const std::string beside = kb::path_from(kb::folder_of(kb::real_path(invocation.compiler)), "");
  const std::vector<std::string_view> words = kb::split(scripts, " \t\n\"'`=;,<@()[]{}");
  for (const std::string_view word : std::set(words.begin(), words.end())) {
    if (word.find_first_of("./") == std::string_view::npos || word.starts_with("/proc/")) continue;
    fields.add(content_id(store, anchors.path_of(word)));
    if (word.starts_with('$') || word.starts_with('/'))
      fields.add(content_id(store, beside + std::string(word.substr(word.find('/') + 1))));
  }
  return fields.id();
}

}  // namespace aot::cc
