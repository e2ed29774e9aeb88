#include <algorithm>
#include <array>
#include <memory>

#include <fmt/core.h>

#include "aot/cli/commands/commands.h"
#include "aot/doctor/checks.h"
#include "aot/plan/targets.h"
#include "aot/report/output.h"
#include "support/text.h"

namespace aot {
namespace {

struct DoctorFlags {
  std::vector<std::string> paths;
  std::optional<std::string> compiler;
  std::optional<std::string> targets;
  std::string python = "python3";
  bool json = false;
};

const char* name_of(Finding::Level level) {
  return std::array{"ok", "warning", "problem"}[static_cast<size_t>(level)];
}

void print_finding(const Finding& finding) {
  std::string text = finding.text;
  if (!finding.cure.empty()) text += "\ncure: " + finding.cure;
  fmt::print("{:<9}{:<12} {}\n", name_of(finding.level), finding.subject,
             kb::join(kb::split(text, "\n"), fmt::format("\n{:22}", ""), kb::printable));
}

std::set<std::string> requested_arches(const DoctorFlags& flags, kb::Diagnostics& diagnostics) {
  std::set<std::string> arches;
  if (flags.targets) {
    for (const kb::Gpu& gpu : parse_gpu_list(flags.targets, diagnostics))
      arches.insert(gpu.id.arch);
  } else if (kb::environment("AITER_GPU_TARGETS") || kb::environment("GPU_ARCHS")) {
    try {
      for (const kb::Target& target : resolve_targets({}, diagnostics).targets)
        arches.insert(target.arch);
    } catch (const kb::Error& error) {
      diagnostics.report(kb::Severity::warning, error);  // a server may have no use for them
    }
  }
  return arches;
}

Exit run_doctor(const DoctorFlags& flags, kb::Diagnostics& diagnostics) {
  const std::vector<Finding> findings = examine_host(
      flags.paths, flags.python, flags.compiler, requested_arches(flags, diagnostics), diagnostics);
  if (flags.json) {
    print_json([&](Json& json) {
      json.object([&] {
        json_objects(json, "findings", findings, [&](const Finding& finding) {
          json.attribute("level", name_of(finding.level));
          json.attribute("subject", json_text(finding.subject));
          json.attribute("text", json_text(finding.text));
          if (!finding.cure.empty()) json.attribute("cure", json_text(finding.cure));
        });
      });
    });
  } else {
    std::ranges::for_each(findings, print_finding);
  }
  const auto problems = std::ranges::count(findings, Finding::Level::problem, &Finding::level);
  return problems == 0 ? Exit::done : Exit::failed;
}

}  // namespace

Command doctor_command() {
  const auto flags = std::make_shared<DoctorFlags>();
  return {
      .name = "doctor",
      .summary = "Check the toolchain, the GPU runtime, the devices, and that a bundle serves them",
      .examples = {"doctor", "doctor --targets \"gfx942;gfx950\"", "doctor builtin.kbundle",
                   "doctor overlay.kbundle base.kbundle --json"},
      .options = {{"FILE", &flags->paths,
                   "A bundle, a wheel or an installed name; or several, the overlay first"},
                  python_option(flags->python),
                  {"--compiler", &flags->compiler, "The compiler to check", "PATH"},
                  {"--targets", &flags->targets,
                   "The arches to compile for; by default those of a build", "T"},
                  json_option(flags->json)},
      .run = [flags](kb::Diagnostics& diagnostics) { return run_doctor(*flags, diagnostics); },
  };
}

}  // namespace aot
