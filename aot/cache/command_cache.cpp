#include "aot/cache/command_cache.h"

#include <ranges>

#include <fmt/core.h>

namespace aot {
namespace {

// It goes up whenever a release would make other bytes of the same job, as by a new default flag,
// or would record more of its inputs.
constexpr uint64_t recipe_version = 6;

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

// A remote cannot append, so there each command has an index of its own.
std::string remote_index(const CommandKey& key) { return "index/" + entry_id(key, "", false); }

// Moves a record, and the one that it shares with others, each at most once.
bool move_record(const Store& store, const Id& id, kb::Memo<bool>& moved,
                 bool (Store::*move)(Store::EntryKind, const Id&) const) {
  const auto move_one = [&](const Id& one) {
    return moved.get(one, [&] { return (store.*move)(Store::EntryKind::inputs, one); });
  };
  if (!move_one(id)) return false;
  const std::string record = store.read(Store::EntryKind::inputs, id).value_or("");
  const Id shared(FieldReader(record).text());
  return shared.empty() || (is_id(shared) && move_one(shared));
}

}  // namespace

// A line is: instance variant record milliseconds bytes pch|plain
std::optional<CommandCache::Line> CommandCache::parse_line(std::string_view text) {
  const std::vector<std::string_view> words = kb::split(text, " ");
  if (words.size() != 6 || !is_id(words[2])) return std::nullopt;
  const Cost cost{std::chrono::milliseconds(kb::parse_integer<uint32_t>(words[3]).value_or(0)),
                  kb::parse_integer<uint64_t>(words[4]).value_or(0)};
  return Line{text, words[0], words[1], words[2], words[5] != "plain", cost};
}

CommandCache::Index CommandCache::read_index(const Id& family) const {
  Index index{std::make_unique<const std::string>(store_.read_index(family))};
  size_t count = 0;
  for (const std::string_view text : kb::split(*index.text, "\n")) {
    count += text.empty() ? 0 : 1;
    const std::optional<Line> parsed = parse_line(text);
    if (!parsed) continue;
    const Line& line = *parsed;
    std::vector<Line>& lines = index.lines[line.instance];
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

std::optional<CacheEntry> CommandCache::read_entry(const CommandKey& key, const Line& line) const {
  const Id id = entry_id(key, line.record, line.used_pch);
  const std::optional<std::string> record = store_.read(Store::EntryKind::objects, id);
  if (!record) return std::nullopt;
  FieldReader fields(*record);
  CacheEntry entry = {.metadata = std::string(fields.text()),
                      .used_pch = fields.number() != 0,
                      .record = Id(line.record)};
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
  Lookup lookup = find_here(key, allows_pch);
  if (!lookup.entry && store_.remote() != nullptr) lookup.entry = download(key, allows_pch);
  return lookup;
}

CommandCache::Lookup CommandCache::find_here(const CommandKey& key, bool allows_pch) {
  const Index& index = indexes_.get(key.family, [&] { return read_index(index_id(key)); });
  const auto found = index.lines.find(hint(key.instance));
  if (found == index.lines.end()) return {.reason = not_cached, .cost = index.most};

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
    if (change.empty()) lookup.entry = read_entry(key, line);
    if (lookup.entry) return lookup;
    if (lookup.reason.empty()) lookup.reason = change.empty() ? damaged_entry : change;
  }
  if (lookup.reason.empty()) {
    const bool same_tools = lines.back().variant.ends_with(hint(key.tools));
    lookup.reason = same_tools ? "its flags changed" : "the compiler changed";
  }
  return lookup;
}

std::optional<CacheEntry> CommandCache::download(const CommandKey& key, bool allows_pch) {
  const std::string index = store_.remote()->get(remote_index(key)).value_or("");
  const std::vector<std::string_view> lines = kb::split(index, "\n");
  for (const std::string_view text : lines | std::views::take(versions_kept)) {
    const std::optional<Line> line = parse_line(text);
    if (!line || (line->used_pch && !allows_pch)) continue;
    const Id record(line->record);
    if (move_record(store_, record, records_downloaded_, &Store::download) &&
        checker_.change_since(record).empty() &&
        store_.download(Store::EntryKind::objects, entry_id(key, record, line->used_pch))) {
      store_.append_to_index(index_id(key), std::string(text));
      return read_entry(key, *line);
    }
  }
  return std::nullopt;
}

// The index goes last, with the newest line first. A line that another machine adds meanwhile is
// lost, which costs one compile.
void CommandCache::upload(const CommandKey& key, const Line& line) {
  const Remote& remote = *store_.remote();
  if (!move_record(store_, Id(line.record), records_uploaded_, &Store::upload) ||
      !store_.upload(Store::EntryKind::objects, entry_id(key, line.record, line.used_pch))) {
    return;
  }
  const std::string index = remote.get(remote_index(key)).value_or("");
  std::vector<std::string_view> lines = {line.text};
  for (const std::string_view text : kb::split(index, "\n")) {
    const std::optional<Line> old = parse_line(text);
    if (old && lines.size() < versions_kept &&
        (old->record != line.record || old->used_pch != line.used_pch)) {
      lines.push_back(text);
    }
  }
  remote.put(remote_index(key), kb::join(lines, "\n"));
}

CacheEntry CommandCache::keep(const CommandKey& key, Cost cost, CacheEntry entry) {
  Fields fields(entry.metadata, entry.used_pch);
  for (const kb::Blob& output : entry.outputs) {
    fields.add(llvm::toStringRef(output.digest));
    fields.add(output.read());
  }
  store_.write(Store::EntryKind::objects, entry_id(key, entry.record, entry.used_pch),
               fields.bytes());
  const std::string text =
      fmt::format("{} {} {} {:.0f} {} {}", hint(key.instance), variant_of(key), entry.record,
                  cost.time.count() * 1000, cost.memory, entry.used_pch ? "pch" : "plain");
  store_.append_to_index(index_id(key), text);
  const Line line = parse_line(text).value();
  if (store_.remote() != nullptr && store_.remote()->is_writable()) upload(key, line);
  return read_entry(key, line).value_or(std::move(entry));
}

std::vector<std::string> CommandCache::input_paths() {
  std::vector<std::string> paths = checker_.names_checked();
  if (recorder_) std::ranges::move(recorder_->names_read(), std::back_inserter(paths));
  for (std::string& path : paths) path = anchors_.path_of(path);
  return paths;
}

}  // namespace aot
