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

Id object_id(const CommandKey& key, std::string_view record, bool used_pch) {
  return Fields(index_id(key), key.instance, key.flags, key.tools, record, used_pch).id();
}

bool is_id(std::string_view text) {
  return text.size() == id_size && std::ranges::all_of(text, [](char c) {
           return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'f');
         });
}

}  // namespace

// A line is: instance variant record milliseconds bytes pch|plain
ObjectCache::Index ObjectCache::read_index(const Id& family) const {
  Index index{std::make_unique<const std::string>(store_.read_index(family))};
  size_t lines = 0;
  for (const std::string_view line : kb::split(*index.text, "\n")) {
    if (line.empty()) continue;
    ++lines;
    const std::vector<std::string_view> words = kb::split(line, " ");
    if (words.size() != 6 || !is_id(words[2])) continue;
    const Cost cost{std::chrono::milliseconds(kb::parse_integer<uint32_t>(words[3]).value_or(0)),
                    kb::parse_integer<uint64_t>(words[4]).value_or(0)};
    const Entry entry{line, words[1], words[2], words[5] != "plain", cost};
    std::vector<Entry>& entries = index.entries[words[0]];
    std::erase_if(entries, [&](const Entry& old) {
      return old.variant == entry.variant && old.record == entry.record &&
             old.used_pch == entry.used_pch;
    });
    if (entries.size() == versions_kept) entries.erase(entries.begin());
    entries.push_back(entry);
  }

  size_t kept = 0;
  for (const auto& [instance, entries] : index.entries) {
    kept += entries.size();
    index.most.time = std::max(index.most.time, entries.back().cost.time);
    index.most.memory = std::max(index.most.memory, entries.back().cost.memory);
  }
  // A line that another build appends meanwhile is lost, which costs it one compile.
  if (lines > 2 * kept + versions_kept) {
    std::string text;
    for (const auto& [instance, entries] : index.entries) {
      for (const Entry& entry : entries) text.append(entry.line).append("\n");
    }
    store_.replace_index(family, text);
  }
  return index;
}

std::optional<CheckedObject> ObjectCache::read_object(const Id& id) const {
  const std::optional<std::string> record = store_.read(Store::EntryKind::objects, id);
  if (!record) return std::nullopt;
  FieldReader fields(*record);
  const uint64_t size = fields.text().size();
  kb::Digest digest{};
  fields.text().copy(reinterpret_cast<char*>(digest.data()), digest.size());
  CheckedObject object{.target = kb::parse_gpu(fields.text()).id,
                       .symbols = fields.list(),
                       .settings = fields.pairs()};
  object.data = kb::Blob::in_file(store_.path(Store::EntryKind::objects, id),
                                  Store::record_offset + sizeof(Fields::Length), size, digest);
  return object;
}

ObjectCache::Lookup ObjectCache::find(const CommandKey& key, bool allows_pch) {
  const Index& index = indexes_.get(key.family, [&] { return read_index(index_id(key)); });
  const auto found = index.entries.find(hint(key.instance));
  if (found == index.entries.end()) return {.reason = "it is not in the cache", .cost = index.most};

  const std::vector<Entry>& entries = found->second;
  const std::string variant = variant_of(key);
  Lookup lookup{.cost = entries.back().cost};
  for (size_t older = entries.size(); older-- > 0;) {
    const Entry& entry = entries[older];
    if (entry.variant != variant) continue;
    if (entry.used_pch && !allows_pch) {
      lookup.reason = "it was made with a precompiled header";
      continue;
    }
    const std::string& change = checker_.change_since(Id(entry.record));
    if (change.empty()) lookup.object = read_object(object_id(key, entry.record, entry.used_pch));
    if (lookup.object) return lookup;
    if (lookup.reason.empty()) lookup.reason = change.empty() ? damaged_entry : change;
  }
  if (lookup.reason.empty()) {
    const bool same_tools = entries.back().variant.ends_with(hint(key.tools));
    lookup.reason = same_tools ? "its flags changed" : "the compiler changed";
  }
  return lookup;
}

void ObjectCache::keep(const CommandKey& key, const JobOutput& output, Cost cost,
                       CheckedObject& object) {
  const Id record = recorder_->record(output.reads);
  const Id id = object_id(key, record, output.used_pch);
  const std::string_view digest(reinterpret_cast<const char*>(object.data.digest.data()),
                                object.data.digest.size());
  store_.write(
      Store::EntryKind::objects, id,
      Fields(object.data.read(), digest, object.target.str(), object.symbols, object.settings)
          .bytes());
  store_.append_to_index(
      index_id(key),
      fmt::format("{} {} {} {:.0f} {} {}", hint(key.instance), variant_of(key), record,
                  cost.time.count() * 1000, cost.memory, output.used_pch ? "pch" : "plain"));
  if (std::optional<CheckedObject> stored = read_object(id)) object = std::move(*stored);
}

}  // namespace aot
