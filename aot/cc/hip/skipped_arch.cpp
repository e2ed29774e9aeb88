#include "aot/cc/hip/skipped_arch.h"

#include <fmt/core.h>

#include "aot/manifest/embedded.h"
#include "bundler/input/placeholder.h"
#include "support/host/atomic_file.h"
#include "support/host/files.h"

namespace aot::cc {
namespace {

constexpr auto unsynced = kb::AtomicFile::Durability::unsynced;

void run_or_throw(const Workspace& workspace, const Arguments& command) {
  const kb::ProcessResult result = workspace.run(command);
  if (!result.ok()) throw kb::Error(command.front() + " " + result.how + ": " + result.output);
}

std::string as_literal(std::string_view text) {
  return '"' + kb::join(text, "", [](unsigned char c) { return fmt::format("\\{:03o}", c); }) + '"';
}

}  // namespace

// The pass's own steps, on an empty source, know the ELF header of any arch.
std::string placeholder_in_place_of(const Pass& pass, const Workspace& workspace) {
  Steps steps = pass.steps;
  remove_flags(steps.front(), {"-include ", "-imacros ", "-mlink-builtin-bitcode "});
  steps.front().back() = "/dev/null";
  for (const Arguments& step : steps) run_or_throw(workspace, step);
  return bundler::placeholder_for(kb::read_file(pass.output()).value_or(""), {});
}

std::string with_launch_guard(ObjectFile host, const Pipeline& pipeline,
                              const std::set<std::string>& skipped, const Workspace& workspace) {
  const Arguments& step = pipeline.passes.back().steps.front();
  const std::string arches = kb::join(skipped, " ");
  const std::string prefix = "aiter_aot_" + Fields(host.bytes(), arches).id().substr(0, 16) + "_";
  Arguments compile = {step.front(),
                       "-target",
                       *value_of(step, "-triple"),
                       "-xc++",
                       "-std=c++17",
                       "-O2",
                       "-fPIC",
                       "-fno-exceptions",
                       "-w",
                       "-nostdinc",
                       "-DPREFIX=" + as_literal(prefix),
                       "-DSKIPPED=" + as_literal(" " + arches + " "),
                       "-DUNIT=" + as_literal(kb::printable(kb::name_of(step.back())))};
  bool launches = false;
  host.for_each_symbol([&](std::string& name, const Elf64_Sym& symbol) {
    if (symbol.st_shndx != SHN_UNDEF ||
        (name != "__hipRegisterFunction" && name != "hipLaunchKernel" &&
         name != "hipLaunchKernel_spt")) {
      return;
    }
    compile.push_back("-DGUARDS_" + name);
    name = prefix + name;
    launches = true;
  });
  if (!launches) return host.bytes();

  for (const std::string& folder : ordered_search_path(step)) {
    // Clang's wrappers of the C++ library's headers are not for plain C++.
    if (kb::name_of(folder) != "cuda_wrappers") compile.insert(compile.end(), {"-isystem", folder});
  }
  const kb::TemporaryFolder folder(workspace.scratch("guard"));
  const std::string files = folder.path() + "/";
  kb::write_file(files + "guard.cpp", embedded_file("aot/cc/hip/launch_guard.hip"), unsynced);
  kb::write_file(files + "host.o", host.bytes(), unsynced);
  compile.insert(compile.end(), {"-c", files + "guard.cpp", "-o", files + "guard.o"});
  run_or_throw(workspace, compile);
  const std::string& linker = pipeline.passes.front().steps.back().front();
  Arguments link = {linker, "-r", files + "host.o", files + "guard.o", "-o", files + "both.o"};
  if (!kb::name_of(linker).starts_with("ld.")) link.insert(link.begin() + 1, {"-flavor", "gnu"});
  run_or_throw(workspace, link);
  return kb::read_file(files + "both.o").value_or("");
}

}  // namespace aot::cc
