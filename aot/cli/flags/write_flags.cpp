#include "aot/cli/flags/write_flags.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include <fmt/core.h>

#include "aot/build/bundle_note.h"
#include "aot/build/compile.h"
#include "aot/cli/flags/amounts.h"
#include "aot/messages.h"
#include "aot/report/output.h"
#include "bundler/edit/summary.h"
#include "bundler/write/writer.h"
#include "support/text.h"

namespace aot {
namespace {

using Shares = std::map<std::string, bundler::Amount>;

std::string largest_shares(std::string_view heading, const Shares& shares) {
  constexpr size_t most_shown = 10;
  std::vector<std::pair<std::string, bundler::Amount>> sorted(shares.begin(), shares.end());
  std::ranges::stable_sort(sorted, std::greater(),
                           [](const auto& share) { return share.second.stored_bytes; });
  std::string text = sorted.empty() ? "" : fmt::format("\n  {}:", heading);
  for (const auto& [name, amount] : std::span(sorted).first(std::min(sorted.size(), most_shown))) {
    text += fmt::format("\n  {:>11}  {} ({})", show_bytes(amount.stored_bytes), name,
                        counted(amount.objects, "object"));
  }
  if (sorted.size() > most_shown)
    text += fmt::format("\n    and {} more", sorted.size() - most_shown);
  return text;
}

std::string breakdown(const bundler::Contents& contents, const bundler::WrittenSizes& sizes) {
  Shares by_arch;
  Shares by_folder;
  for (size_t i = 0; i < contents.objects.size(); ++i) {
    const bundler::Object& object = contents.objects[i];
    by_arch[object.target.str()].add(object.data.size, sizes.frames[i]);
    by_folder[object.name.substr(0, object.name.find('/'))].add(object.data.size, sizes.frames[i]);
  }
  return fmt::format("\n  {:>11}  tables and names", show_bytes(sizes.index)) +
         largest_shares("by arch", by_arch) + largest_shares("by op or folder", by_folder);
}

}  // namespace

std::optional<uint64_t> WriteFlags::size_cap() const {
  if (!max_size) return std::nullopt;
  return parse_size("--max-size", *max_size);
}

std::vector<Option> write_flags(WriteFlags& flags) {
  return {{.names = "--compression",
           .value = &flags.compression,
           .help = "How hard to pack: balanced, unless an input bundle says otherwise",
           .choices = {"fast", "balanced", "smallest"}},
          {.names = "--max-size",
           .value = &flags.max_size,
           .help = "Fail, with a breakdown, if the bundle would be larger: 2.4MB, 2GiB",
           .placeholder = "SIZE"}};
}

uint64_t save_bundle(bundler::Contents& contents, const std::string& path, const WriteFlags& flags,
                     unsigned threads, const Store* cache) {
  const std::optional<uint64_t> cap = flags.size_cap();
  for (const bundler::Compression setting : bundler::compressions) {
    if (flags.compression == name_of(setting)) contents.compression = setting;
  }
  std::optional<BundleNote> note;
  if (cache != nullptr) {
    const std::optional<uint64_t> size = note.emplace(*cache, contents).reuse(path);
    if (size && *size <= cap.value_or(*size)) return *size;
  }
  kb::AtomicFile file(path);
  const bundler::WrittenSizes sizes = bundler::write_bundle(contents, threads, file);
  if (cap && file.size() > *cap) {
    throw kb::Error(
        path, fmt::format("the bundle would have {} bytes, and --max-size is {}{}",
                          show_count(file.size()), show_count(*cap), breakdown(contents, sizes)));
  }
  file.commit();
  if (note) note->remember(path, sizes.header_checksum);
  return file.size();
}

void check_output(const std::string& output) {
  namespace fs = std::filesystem;
  if (output.ends_with('/') || fs::is_directory(output)) {
    throw kb::UsageError(output, "the output is a folder; name a file");
  }
  // Which headers and modules a build reads is known only once it has run.
  constexpr auto source_types =
      std::to_array<std::string_view>({".c", ".cc", ".cpp", ".csv", ".cu", ".cuh", ".h", ".hip",
                                       ".hpp", ".inc", ".py", ".sh", ".toml", ".tsv"});
  if (std::ranges::count(source_types, fs::path(output).extension().native()) != 0 &&
      fs::exists(output)) {
    throw kb::UsageError(
        output, "the output looks like it is also an input, and would be lost; name another file");
  }
}

void refuse_to_replace(const std::string& output, const std::string& input) {
  if (std::error_code absent; std::filesystem::equivalent(input, output, absent)) {
    throw kb::UsageError(output,
                         "the output is also an input, and would be lost; name another file");
  }
}

std::vector<Option> with_output_flags(std::vector<Option> own, OutputFlags& flags) {
  own.push_back({"-o,--output", &flags.path, "The bundle to write", "FILE", true});
  own.push_back({"-j,--jobs", &flags.threads, "Threads to pack with", "N"});
  std::ranges::move(write_flags(flags), std::back_inserter(own));
  own.push_back(json_option(flags.json));
  return own;
}

void save_and_report(bundler::Contents& contents, const OutputFlags& flags) {
  const uint64_t size = save_bundle(contents, flags.path, flags, usable_threads(flags.threads));
  uint64_t object_bytes = 0;
  for (const bundler::Object& object : contents.objects) object_bytes += object.data.size;
  if (!flags.json) {
    const std::string targets = kb::join(contents.targets, ", ", &kb::Target::str);
    fmt::print("{}: {}, with {} of {}{}\n", flags.path, show_bytes(size),
               counted(contents.objects.size(), "object"), show_bytes(object_bytes),
               targets.empty() ? "" : ", for " + targets);
    return;
  }
  print_json([&](Json& json) {
    json.object([&] {
      json.attribute("path", json_text(flags.path));
      json.attribute("bytes", size);
      json.attribute("objects", contents.objects.size());
      json.attribute("object_bytes", object_bytes);
    });
  });
}

}  // namespace aot
