#include "aot/toolchain/cuda_install.h"

#include "aot/cache/named_files.h"
#include "aot/toolchain/hip_install.h"
#include "support/host/files.h"

namespace aot {
namespace {

// Those that nvcc or its preprocessor turn into flags.
constexpr std::array steering_variables = {"NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN",
                                           "CPATH", "CPLUS_INCLUDE_PATH"};

// All that has a part in an object, from the toolkit's root.
constexpr std::array toolkit_files = {"/bin/nvcc",
                                      "/bin/nvcc.profile",
                                      "/bin/ptxas",
                                      "/bin/cudafe++",
                                      "/bin/fatbinary",
                                      "/nvvm/bin/cicc",
                                      "/nvvm/libdevice/libdevice.10.bc"};

}  // namespace

CudaInstall::CudaInstall(std::string program)
    : nvcc(std::move(program)),
      home(kb::folder_of(kb::folder_of(kb::real_path(programs_behind(nvcc).back())))) {}

Arguments CudaInstall::hidden_flags() {
  Arguments flags;
  for (const char* variable : {"NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"}) {
    std::ranges::move(split_words(kb::environment(variable).value_or("")),
                      std::back_inserter(flags));
  }
  if (const auto compiler = kb::environment("NVCC_CCBIN")) flags.push_back("-ccbin=" + *compiler);
  return flags;
}

Arguments CudaInstall::search_path() const {
  Arguments folders;
  for (const char* variable : {"CPATH", "CPLUS_INCLUDE_PATH"}) {
    const std::string list = kb::environment(variable).value_or("");
    if (list.empty()) continue;
    for (const std::string_view folder : kb::split(list, ":")) folders.emplace_back(folder);
  }
  folders.insert(folders.end(), {home + "/include", "/usr/local/include"});
  return folders;
}

Id CudaInstall::identity(const Store& store) const {
  Fields tools;
  for (const std::string& program : programs_behind(nvcc)) tools.add(content_id(store, program));
  for (const char* file : toolkit_files) tools.add(content_id(store, home + file));
  // The host's compiler is the preprocessor, and brings the C++ library.
  tools.add(content_id(store, kb::find_program("gcc", "").value_or("")));
  for (const char* variable : steering_variables) tools.add(kb::environment(variable).value_or(""));
  return tools.id();
}

}  // namespace aot
