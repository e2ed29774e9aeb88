#include "packaging/wheel/wheel.h"

#include <memory>

#include <fmt/core.h>

#include "aot/cli/commands/commands.h"
#include "aot/cli/flags/write_flags.h"
#include "aot/report/output.h"
#include "bundler/input/reader.h"
#include "loader/format/bundle_file.h"
#include "support/host/amounts.h"
#include "support/host/limits.h"
#include "support/text.h"

namespace aot {
namespace {

using packaging::Wheel;

struct WheelFlags {
  std::string path;
  std::string name;
  std::string version;
  std::string folder;
  std::optional<std::string> max_size;
  std::optional<std::string> license;
  std::vector<std::string> license_files;
  std::vector<std::string> urls;
  std::vector<std::string> requirements;
  unsigned threads = 0;
  bool split = false;
  bool json = false;
};

packaging::Release read_release(const WheelFlags& flags) {
  packaging::Release release = {.version = flags.version, .folder = flags.folder};
  packaging::Publishing& publishing = release.publishing;
  try {
    packaging::check_version(flags.version);
    release.name = packaging::normal_name(flags.name);
    if (flags.license) publishing.set_license(*flags.license);
    for (const std::string& url : flags.urls) publishing.add_url(url);
    for (const std::string& text : flags.requirements) publishing.add_requirement(text);
  } catch (const kb::Error& error) {
    throw kb::UsageError(error.what());
  }
  for (const std::string& path : flags.license_files) publishing.add_license_file(path);
  return release;
}

void check_size(const Wheel& wheel, uint64_t cap) {
  uint64_t rest = wheel.file->size();
  if (rest <= cap) return;
  std::string cause = fmt::format("the wheel would have {} bytes, and --max-size is {}",
                                  kb::show_count(rest), kb::show_count(cap));
  for (const auto& [arch, bytes] : wheel.shares) {
    cause += fmt::format("\n  {:>11}  code for {}", kb::show_bytes(bytes), arch);
    rest -= bytes;
  }
  cause += fmt::format("\n  {:>11}  tables, names and metadata", kb::show_bytes(rest));
  if (wheel.shares.size() > 1) cause += "\n  --split makes one wheel for each arch";
  throw kb::Error(wheel.path, cause);
}

Exit run_wheel(const WheelFlags& flags, kb::Diagnostics& diagnostics) {
  const packaging::Release release = read_release(flags);
  const std::optional<uint64_t> cap = WriteFlags{.max_size = flags.max_size}.size_cap();
  const kb::BundleFile file(flags.path);
  if (file.project_id().is_shard()) {
    throw kb::Error(flags.path, "this is one part of a build; merge it with the others first");
  }
  for (const auto& [arch, ops] : bundler::unserved_ops(file)) {
    diagnostics.warning(flags.path, kb::printable(arch + " has no row and no default kernel for " +
                                                  kb::join(ops, ", ")));
  }
  const std::vector<Wheel> wheels =
      flags.split
          ? packaging::write_split_wheels(flags.path, release, kb::usable_threads(flags.threads))
          : packaging::write_one_wheel(flags.path, release);
  for (const Wheel& wheel : wheels) check_size(wheel, cap.value_or(UINT64_MAX));
  for (const Wheel& wheel : wheels) wheel.file->commit();

  if (!flags.json) {
    for (const Wheel& wheel : wheels) {
      fmt::print("{}: {}\n", wheel.path.string(), kb::show_bytes(wheel.file->size()));
    }
    return Exit::done;
  }
  print_json([&](Json& json) {
    json.object([&] {
      json_objects(json, "wheels", wheels, [&](const Wheel& wheel) {
        json.attribute("path", json_text(wheel.path.string()));
        json.attribute("bytes", wheel.file->size());
      });
    });
  });
  return Exit::done;
}

}  // namespace

Command wheel_command() {
  const auto flags = std::make_shared<WheelFlags>();
  return {
      .name = "wheel",
      .summary = "Put a bundle into Python wheels",
      .examples = {"wheel builtin.kbundle --name demo-kernels --version 1.0.0 -o dist",
                   "wheel builtin.kbundle --name demo-kernels --version 1.0.0 -o dist --split"},
      .options =
          {{.names = "FILE", .value = &flags->path, .help = "The bundle", .required = true},
           {"--name", &flags->name, "The name for pip install and kbundle.open", "NAME", true},
           {"--version", &flags->version, "The version, such as 1.2.0+rocm7.1", "V", true},
           {"-o,--output", &flags->folder, "The folder to write to", "DIR", true},
           {"--split", &flags->split,
            "A wheel for each arch, and a front wheel with an extra for each"},
           {"--license", &flags->license, "An SPDX expression: \"MIT AND Apache-2.0\"", "SPDX"},
           {"--license-file", &flags->license_files, "A licence or notice to ship; may be repeated",
            "FILE"},
           {"--url", &flags->urls, "A link for the index to show; may be repeated", "LABEL=URL"},
           {"--requires", &flags->requirements, "A dependency, such as kbundle; may be repeated",
            "REQUIREMENT"},
           {"--max-size", &flags->max_size,
            "Fail, with a breakdown, if a wheel would be larger: 100MB, 2GiB", "SIZE"},
           {"-j,--jobs", &flags->threads, "Threads to pack the parts with", "N"},
           json_option(flags->json)},
      .run = [flags](kb::Diagnostics& diagnostics) { return run_wheel(*flags, diagnostics); },
  };
}

}  // namespace aot
