// No mtime is ever trusted. But a source that includes PyTorch reads thousands of files, so once
// they are found unchanged, a note keeps a stamp of each: its inode and its ctime, which no program
// can set back. A folder's stamp likewise says that no header has appeared in it.
#include "aot/cache/record.h"

#include <dirent.h>

#include <filesystem>
#include <unordered_set>

#include "aot/cache/change_watch.h"
#include "support/checksum.h"
#include "support/error.h"
#include "support/host/files.h"
#include "support/host/stamp.h"
#include "support/host/transcript.h"
#include "support/load.h"
#include "support/mapped_file.h"

namespace aot {
namespace {

using namespace std::chrono_literals;

constexpr off_t large_file = 1 << 20;
constexpr size_t fewest_stamps = 32;  // fewer files are read as soon as a note is

// In lower case, for the file systems that ignore it. Nothing if the folder cannot be listed.
std::optional<std::unordered_set<std::string>> names_in(const std::string& folder) {
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder.c_str()), closedir);
  if (!listing) return std::nullopt;
  std::unordered_set<std::string> names;
  while (const dirent* entry = readdir(listing.get())) names.insert(kb::to_lower(entry->d_name));
  return names;
}

}  // namespace

// A compiler is hundreds of megabytes. So a large file gets a quicker hash, which is remembered for
// as long as the file's stamp stays the same.
Id content_id(const Store& store, const std::string& path) {
  struct stat status{};
  if (!kb::note_truth(kb::Question::is_file, path,
                      stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode)))
    return {};
  if (status.st_size < large_file) {
    const std::optional<std::string> bytes = kb::read_file(path);
    return bytes ? id_of(*bytes) : Id();
  }
  const Id note =
      Fields("content", status.st_dev, status.st_ino, status.st_size, changed_at(status).count())
          .id();
  // A second change within one tick of the clock would leave the ctime as it is.
  const bool settled =
      changed_at(status) + 2s < std::chrono::system_clock::now().time_since_epoch();
  settled ? kb::note_stamp(path, kb::stamp_of(status)) : kb::spoil_transcript();
  if (std::optional<Id> known = store.read(Store::EntryKind::notes, note)) return std::move(*known);
  if (access(path.c_str(), R_OK) != 0) return {};
  Id id = Fields(status.st_size, kb::checksum(kb::MappedFile(path).bytes())).id();
  if (settled) store.write(Store::EntryKind::notes, note, id);
  return id;
}

std::optional<Record> Record::read(const Store& store, const Id& id) {
  const std::optional<std::string> bytes = store.read(Store::EntryKind::inputs, id);
  if (!bytes) return std::nullopt;
  FieldReader fields(*bytes);
  Record record = {.shared = Id(fields.text())};
  for (auto pairs = fields.each_pair(); pairs.next();)
    record.same_places.emplace(pairs.first, pairs.second);
  record.files = fields.pairs();
  for (auto pairs = fields.each_pair(); pairs.next();) {
    std::set<std::string>& names = record.absent[std::string(pairs.first)];
    for (const std::string_view name : kb::split(pairs.second, "\n")) names.emplace(name);
  }
  record.missing = fields.set();
  return record;
}

Id Record::write(const Store& store) const {
  Fields fields(shared, same_places.size());
  for (const auto& [one, other] : same_places) fields.add_pair(one, other);
  fields.add(files);
  fields.add(absent.size());
  for (const auto& [folder, names] : absent) fields.add_pair(folder, kb::join(names, "\n"));
  fields.add(missing);
  Id id = fields.id();
  store.write(Store::EntryKind::inputs, id, fields.bytes());
  return id;
}

Id join_records(const Store& store, std::span<const Id> ids) {
  Record all;
  std::vector<Id> shared;
  for (const Id& id : ids) {
    std::optional<Record> one = Record::read(store, id);
    if (!one) throw kb::Error(damaged_entry);
    if (!one->shared.empty()) shared.push_back(one->shared);
    all.same_places.merge(one->same_places);
    all.missing.merge(one->missing);
    for (auto& [folder, names] : one->absent) all.absent[folder].merge(names);
    for (const auto& [name, content] : one->files) {
      if (all.files.try_emplace(name, content).first->second != content)
        throw kb::Error("a file changed during the build");
    }
  }
  if (!shared.empty()) all.shared = join_records(store, shared);
  return all.write(store);
}

// Those of one record's files and folders, in its order.
class RecordChecker::Stamps {
 public:
  Stamps(const Store& store, const Id& record, size_t record_size)
      : store_(store), note_(Fields("stamps", record).id()) {
    if (record_size >= fewest_stamps * id_size)
      old_ = store.read(Store::EntryKind::notes, note_).value_or("");
  }

  bool is_next(uint64_t stamp) const {
    return stamp != 0 && new_.size() < old_.size() &&
           kb::Bytes(old_).substr(new_.size()).starts_with(kb::bytes_of(stamp));
  }
  void add(uint64_t stamp) { new_ += kb::bytes_of(stamp); }

  void save() const try {
    if (new_ != old_ && new_.size() >= fewest_stamps * sizeof(uint64_t))
      store_.write(Store::EntryKind::notes, note_, new_);
  } catch (const kb::Error&) {  // NOLINT(bugprone-empty-catch): the next check is only slower
  }

 private:
  const Store& store_;
  Id note_;
  std::string old_;
  std::string new_;
};

const std::string& RecordChecker::change_since(const Id& record) {
  return changes_.get(record, [&] { return find_change(record); });
}

std::vector<std::string> RecordChecker::names_checked() {
  std::set<std::string> names;
  for (const Id& id : changes_.keys()) {
    for (const auto& [name, content] : Record::read(store_, id).value_or(Record()).files)
      names.insert(name);
  }
  return {names.begin(), names.end()};
}

std::string RecordChecker::shown(std::string_view name) const {
  return std::filesystem::path(anchors_.spelling_of(name)).lexically_normal();
}

std::string RecordChecker::find_change(const Id& record) {
  const std::optional<std::string> bytes = store_.read(Store::EntryKind::inputs, record);
  if (!bytes) return damaged_entry;
  FieldReader fields(*bytes);
  const Id shared(fields.text());
  for (auto pairs = fields.each_pair(); pairs.next();) {
    if (anchors_.path_of(pairs.first) == anchors_.path_of(pairs.second)) continue;
    return "it depends on where " + shown(anchors_.path_of(pairs.first)) + " is";
  }
  Stamps stamps(store_, record, bytes->size());
  if (std::string change = changed_file(fields, stamps); !change.empty()) return change;
  if (std::string change = new_header(fields, stamps); !change.empty()) return change;
  stamps.save();
  for (const std::string& name : fields.list()) {
    if (kb::path_exists(anchors_.path_of(name))) return shown(name) + " is new";
  }
  return shared.empty() ? "" : change_since(shared);
}

std::string RecordChecker::changed_file(FieldReader& fields, Stamps& stamps) {
  kb::Stamper stamper;
  for (auto file = fields.each_pair(); file.next();) {
    const std::string path = anchors_.path_of(file.first);
    const uint64_t stamp = stamper.settled_stamp(path);
    if (stamps.is_next(stamp)) {
      stamps.add(stamp);
      kb::note_stamp(path, stamp);
      continue;
    }
    const Content& now =
        contents_.get(path, [&] { return Content{stamp, content_id(store_, path)}; });
    if (now.id != file.second)
      return shown(file.first) + (now.id.empty() ? " is gone" : " changed");
    stamps.add(now.stamp);
  }
  return "";
}

std::string RecordChecker::new_header(FieldReader& fields, Stamps& stamps) const {
  kb::Stamper stamper;
  for (auto absent = fields.each_pair(); absent.next();) {
    const std::string folder = anchors_.path_of(absent.first);
    uint64_t stamp = stamper.settled_stamp(folder);
    const bool is_settled = stamp != 0;
    if (is_settled) kb::note_stamp(folder, stamp);
    if (!stamps.is_next(stamp) && kb::is_folder(folder)) {
      const auto entries = names_in(folder);
      for (const std::string_view name : kb::split(absent.second, "\n")) {
        const std::string_view first = name.substr(0, name.find('/'));
        if (entries && !entries->contains(kb::to_lower(first))) {
          if (!is_settled && kb::is_noting())
            kb::note_truth(kb::Question::exists, folder + std::string(first), false);
          continue;
        }
        stamp = 0;  // the answer now rests on more than this folder
        const std::string path = folder + std::string(name);
        if (name.ends_with('/') ? kb::is_folder(path) : kb::is_file(path))
          return shown(std::string(absent.first).append(name)) + " is new on the include path";
      }
    }
    stamps.add(stamp);
  }
  return "";
}

}  // namespace aot
