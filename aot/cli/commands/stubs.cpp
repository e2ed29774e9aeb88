#include <memory>

#include <fmt/core.h>

#include "aot/cli/commands/commands.h"
#include "aot/stubs/identifiers.h"
#include "aot/stubs/sources.h"
#include "support/host/amounts.h"
#include "support/host/atomic_file.h"
#include "support/host/files.h"
#include "support/host/output_guard.h"

namespace aot {
namespace {

struct StubsFlags {
  std::string path;
  std::string header;
  std::string module;
  std::optional<std::string> name_space;
  std::vector<std::string> only;
};

kb::Output output(const std::string& path, const char* role, std::string_view banner) {
  return {path, role, !path.empty() && kb::first_bytes(path, banner.size()) == banner};
}

Exit run_stubs(const StubsFlags& flags, kb::Diagnostics& diagnostics) {
  if (flags.header.empty() && flags.module.empty()) {
    throw kb::UsageError("name a file to write, with --cpp or --python");
  }
  if (flags.name_space && stubs::to_identifier(*flags.name_space) != *flags.name_space) {
    throw kb::UsageError("--namespace", kb::quote(*flags.name_space) + " is no plain identifier");
  }
  kb::guard_outputs({output(flags.header, "header", stubs::cpp_banner),
                     output(flags.module, "module", stubs::python_banner)},
                    {flags.path});
  const kb::BundleFile file(flags.path);
  const stubs::Interface interface = stubs::read_interface(file, flags.only, diagnostics);
  const auto write = [&](const std::string& path, const std::string& text) {
    kb::write_file(path, text);
    fmt::print("{}: {}\n", kb::printable(path), kb::counted(interface.stubs.size(), "stub"));
  };
  if (!flags.header.empty()) {
    const std::string project =
        stubs::to_identifier(file.project().empty() ? "packed" : file.project());
    write(flags.header, stubs::cpp_header(interface, flags.name_space.value_or(project)));
  }
  if (!flags.module.empty()) write(flags.module, stubs::python_module(interface));
  return Exit::done;
}

}  // namespace

Command stubs_command() {
  const auto flags = std::make_shared<StubsFlags>();
  return {
      .name = "stubs",
      .summary = "Write typed launchers for a bundle's kernels, in C++ and Python",
      .examples = {"stubs demo.kbundle --cpp demo_kernels.h --python demo_kernels.py",
                   "stubs asm.kbundle --cpp fmha.h --namespace fmha --only '*fmha_fwd*'"},
      .options = {{.names = "FILE", .value = &flags->path, .help = "The bundle", .required = true},
                  {"--cpp", &flags->header, "The C++ header to write", "HEADER"},
                  {"--python", &flags->module, "The Python module to write", "MODULE"},
                  {"--namespace", &flags->name_space, "The header's; by default the project's name",
                   "NAME"},
                  {"--only", &flags->only, "Only the stubs with such a name; may be repeated",
                   "GLOB"}},
      .run = [flags](kb::Diagnostics& diagnostics) { return run_stubs(*flags, diagnostics); },
  };
}

}  // namespace aot
