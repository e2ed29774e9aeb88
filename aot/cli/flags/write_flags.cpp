#include "aot/cli/flags/write_flags.h"

#include <fmt/core.h>

#include "aot/report/output.h"
#include "support/host/amounts.h"
#include "support/host/limits.h"
#include "support/text.h"

namespace aot {

std::optional<uint64_t> WriteFlags::size_cap() const {
  if (!max_size) return std::nullopt;
  return kb::parse_size("--max-size", *max_size);
}

Option compression_option(WriteFlags& flags) {
  return {.names = "--compression",
          .value = &flags.compression,
          .help = "How hard to pack (default: balanced; prune and merge follow their inputs)",
          .choices = {"fast", "balanced", "smallest"}};
}

bundler::ResourceLimits WriteFlags::limits() const {
  bundler::ResourceLimits limits;
  if (max_spills) limits.spills = kb::parse_integer<uint64_t>(*max_spills);
  if (max_spills && !limits.spills) {
    throw kb::UsageError("--max-spills", kb::quote(*max_spills) + " is not a count, such as 0");
  }
  if (max_scratch)
    limits.scratch_bytes = max_scratch == "0" ? 0 : kb::parse_size("--max-scratch", *max_scratch);
  return limits;
}

std::vector<Option> limit_options(WriteFlags& flags) {
  return {{"--max-spills", &flags.max_spills, "Fail if a kernel spills more registers", "N"},
          {"--max-scratch", &flags.max_scratch,
           "Fail if a kernel takes more scratch memory for each thread: 0, 256B, 1KiB", "SIZE"}};
}

std::vector<Option> write_flags(WriteFlags& flags) {
  std::vector<Option> options = {
      compression_option(flags),
      {.names = "--format-version",
       .value = &flags.format_version,
       .help = "The newest format to write. Servers with kbundle 0.1.0 need 1",
       .choices = {"1", "2"}},
      {"--revision", &flags.revision, "The source's revision, for `list` to show", "TEXT"},
      {"--max-size", &flags.max_size,
       "Fail, with a breakdown, if the bundle would be larger: 2.4MB, 2GiB", "SIZE"}};
  std::ranges::move(limit_options(flags), std::back_inserter(options));
  return options;
}

SaveOptions WriteFlags::to_options(std::string path, unsigned threads) const {
  constexpr size_t longest_revision = 256;
  if (revision && (kb::trim(*revision).empty() || revision->size() > longest_revision)) {
    throw kb::UsageError("--revision", fmt::format("give 1 to {} bytes of text", longest_revision));
  }
  SaveOptions options = {std::move(path), {},      size_cap(), kb::usable_threads(threads),
                         limits(),        revision};
  for (const bundler::Compression setting : bundler::compressions) {
    if (compression == name_of(setting)) options.compression = setting;
  }
  if (format_version) options.format_version = kb::parse_integer<uint32_t>(*format_version);
  return options;
}

std::vector<Option> with_output_flags(std::vector<Option> own, OutputFlags& flags) {
  own.push_back({"-o,--output", &flags.path, "The bundle to write", "FILE", true});
  own.push_back({"-j,--jobs", &flags.threads, "Threads to pack with", "N"});
  std::ranges::move(write_flags(flags), std::back_inserter(own));
  own.push_back(json_option(flags.json));
  return own;
}

void save_and_report(bundler::Contents contents, const OutputFlags& flags,
                     kb::Diagnostics& diagnostics) {
  const std::string targets = kb::join(contents.targets, ", ", &kb::Target::str);
  const SavedBundle saved = save_bundle(
      std::move(contents), flags.to_options(flags.path, flags.threads), nullptr, diagnostics);
  if (!flags.json)
    return fmt::print("{}{}\n", saved.str(), targets.empty() ? "" : ", for " + targets);
  print_json([&](Json& json) {
    json.object([&] {
      json.attribute("path", json_text(saved.path));
      json.attribute("bytes", saved.bytes);
      json.attribute("objects", saved.objects);
      json.attribute("object_bytes", saved.object_bytes);
      if (saved.members != 0) json.attribute("members", saved.members);
    });
  });
}

}  // namespace aot
