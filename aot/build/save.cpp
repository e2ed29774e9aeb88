#include "aot/build/save.h"

#include <fmt/core.h>

#include "aot/build/bundle_note.h"
#include "bundler/edit/summary.h"
#include "bundler/write/writer.h"
#include "support/host/amounts.h"
#include "support/host/output_guard.h"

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
    text += fmt::format("\n  {:>11}  {} ({})", kb::show_bytes(amount.stored_bytes), name,
                        kb::counted(amount.objects, "object"));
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
  return fmt::format("\n  {:>11}  tables and names", kb::show_bytes(sizes.index)) +
         largest_shares("by arch", by_arch) + largest_shares("by op or folder", by_folder);
}

}  // namespace

std::string SavedBundle::str() const {
  return fmt::format("{}: {}, with {} of {}{}", kb::printable(path), kb::show_bytes(bytes),
                     kb::counted(objects, "object"), kb::show_bytes(object_bytes),
                     members == 0 ? "" : " and " + kb::counted(members, "member"));
}

SavedBundle save_bundle(bundler::Contents contents, const SaveOptions& options, const Store* cache,
                        kb::Diagnostics& diagnostics) {
  contents.compression = options.compression.value_or(contents.compression);
  contents.format_version = options.format_version.value_or(contents.format_version);
  if (options.revision) {
    std::erase_if(contents.provenance, [](const auto& entry) { return entry.first == "revision"; });
    contents.provenance.emplace("revision", *options.revision);
  }
  bundler::check_resources(contents, options.limits, options.threads, options.path);
  const uint64_t cap = options.max_size.value_or(UINT64_MAX);
  SavedBundle saved = {.path = options.path};
  for (const bundler::Object& object : contents.objects) {
    ++(object.is_member ? saved.members : saved.objects);
    saved.object_bytes += object.is_member ? 0 : object.data.size;
  }

  std::optional<BundleNote> note;
  if (cache != nullptr) saved.bytes = note.emplace(*cache, contents).reuse(saved.path).value_or(0);
  if (saved.bytes != 0 && saved.bytes <= cap) return saved;

  kb::AtomicFile file(kb::output_target(saved.path));
  const bundler::WrittenSizes sizes = bundler::write_bundle(contents, options.threads, file);
  saved.bytes = file.size();
  if (saved.bytes > cap) {
    throw kb::Error(
        saved.path,
        fmt::format("the bundle would have {} bytes, and --max-size is {}{}",
                    kb::show_count(saved.bytes), kb::show_count(cap), breakdown(contents, sizes)));
  }
  file.commit();
  try {
    if (note) note->remember(saved.path, file);
  } catch (const kb::Error& error) {
    diagnostics.report(kb::Severity::warning, error);
  }
  return saved;
}

}  // namespace aot
