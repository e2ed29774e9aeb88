#include "aot/cache/command_cache.h"

#include <fmt/core.h>

namespace aot {
namespace {

// It goes up whenever a release would make other bytes of the same job, as by a new default flag,
// or would record more of its inputs.
constexpr uint64_t recipe_version = 5;

constexpr size_t hint_size = 12;      // digits of an ID that the index keeps
constexpr size_t versions_kept = 16;  // of each job, as when branches take turns

std::string_view hint(const Id& id) { return std::string_view(id).substr(0, hint_size); }

std::string variant_of(const CommandKey& key) {
  return std::string(hint(key.flags)).append(hint(key.tools));
}

Id index_id(const CommandKey& key) { return Fields(recipe_version, key.family).id(); }

Id entry_id(const CommandKey& key, std::string_view record, bool used_pch) {
  return Fields(index_id(key), key.instance, key.flags, key.tools, record, used_pch).id();
}

bool is_id(std::string_view text) {
  return text.size() == id_size && std::ranges::all_of(text, [](char c) {
           return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'f');
         });
}

}  // namespace

// A line is: instance variant record milliseconds bytes pch|plain
CommandCache::Index CommandCache::read_index(const Id& family) const {
  Index index{std::make_unique<const std::string>(store_.read_index(family))};
  size_t count = 0;
  for (const std::string_view text : kb::split(*index.text, "\n")) {
    if (text.empty()) continue;
    ++count;
    const std::vector<std::string_view> words = kb::split(text, " ");
    if (words.size() != 6 || !is_id(words[2])) continue;
    const Cost cost{std::chrono::milliseconds(kb::parse_integer<uint32_t>(words[3]).value_or(0)),
                    kb::parse_integer<uint64_t>(words[4]).value_or(0)};
    const Line line{text, words[1], words[2], words[5] != "plain", cost};
    std::vector<Line>& lines = index.lines[words[0]];
    std::erase_if(lines, [&](const Line& old) {
      return old.variant == line.variant && old.record == line.record &&
             old.used_pch == line.used_pch;
    });
    if (lines.size() == versions_kept) lines.erase(lines.begin());
    lines.push_back(line);
  }

  size_t kept = 0;
  for (const auto& [instance, lines] : index.lines) {
    kept += lines.size();
    index.most.time = std::max(index.most.time, lines.back().cost.time);
    index.most.memory = std::max(index.most.memory, lines.back().cost.memory);
  }
  // A line that another build appends meanwhile is lost, which costs it one compile.
  if (count > 2 * kept + versions_kept) {
    std::string text;
    for (const auto& [instance, lines] : index.lines) {
      for (const Line& line : lines) text.append(line.text).append("\n");
    }
    store_.replace_index(family, text);
  }
  return index;
}

std::optional<CacheEntry> CommandCache::read_entry(const Id& id) const {
  const std::optional<std::string> record = store_.read(Store::EntryKind::objects, id);
  if (!record) return std::nullopt;
  FieldReader fields(*record);
  CacheEntry entry = {.metadata = std::string(fields.text()), .used_pch = fields.number() != 0};
  while (!fields.at_end()) {
    kb::Digest digest{};
    fields.text().copy(reinterpret_cast<char*>(digest.data()), digest.size());
    const kb::Bytes output = fields.text();
    const uint64_t offset = Store::record_offset + (output.data() - record->data());
    entry.outputs.push_back(kb::Blob::in_file(store_.path(Store::EntryKind::objects, id), offset,
                                              output.size(), digest));
  }
  return entry;
}

CommandCache::Lookup CommandCache::find(const CommandKey& key, bool allows_pch) {
  const Index& index = indexes_.get(key.family, [&] { return read_index(index_id(key)); });
  const auto found = index.lines.find(hint(key.instance));
  if (found == index.lines.end()) return {.reason = "it is not in the cache", .cost = index.most};

  const std::vector<Line>& lines = found->second;
  const std::string variant = variant_of(key);
  Lookup lookup{.cost = lines.back().cost};
  for (size_t older = lines.size(); older-- > 0;) {
    const Line& line = lines[older];
    if (line.variant != variant) continue;
    if (line.used_pch && !allows_pch) {
      lookup.reason = "it was made with a precompiled header";
      continue;
    }
    const std::string& change = checker_.change_since(Id(line.record));
    if (change.empty()) lookup.entry = read_entry(entry_id(key, line.record, line.used_pch));
    if (lookup.entry) return lookup;
    if (lookup.reason.empty()) lookup.reason = change.empty() ? damaged_entry : change;
  }
  if (lookup.reason.empty()) {
    const bool same_tools = lines.back().variant.ends_with(hint(key.tools));
    lookup.reason = same_tools ? "its flags changed" : "the compiler changed";
  }
  return lookup;
}

CacheEntry CommandCache::keep(const CommandKey& key, const Reads& reads, Cost cost,
                              CacheEntry entry) {
  const Id record = recorder_->record(reads);
  const Id id = entry_id(key, record, entry.used_pch);
  Fields fields(entry.metadata, entry.used_pch);
  for (const kb::Blob& output : entry.outputs) {
    fields.add(llvm::toStringRef(output.digest));
    fields.add(output.read());
  }
  store_.write(Store::EntryKind::objects, id, fields.bytes());
  store_.append_to_index(
      index_id(key),
      fmt::format("{} {} {} {:.0f} {} {}", hint(key.instance), variant_of(key), record,
                  cost.time.count() * 1000, cost.memory, entry.used_pch ? "pch" : "plain"));
  return read_entry(id).value_or(std::move(entry));
}

std::vector<std::string> CommandCache::input_paths() {
  std::vector<std::string> paths = checker_.names_checked();
  if (recorder_) std::ranges::move(recorder_->paths_read(), std::back_inserter(paths));
  for (std::string& path : paths) path = anchors_.path_of(path);
  return paths;
}

}  // namespace aot
