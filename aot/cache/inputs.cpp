#include "aot/cache/inputs.h"

#include <filesystem>
#include <set>

#include "aot/cache/probes.h"
#include "support/checksum.h"
#include "support/error.h"
#include "support/host/files.h"
#include "support/mapped_file.h"

namespace aot {
namespace {

using namespace std::chrono_literals;
using Names = std::vector<std::string>;

constexpr off_t large_file = 1 << 20;

// It stands before an anchor's name. No path holds a NUL, so no project's file can be taken for
// one.
constexpr std::string_view anchor_mark("\0", 1);

// The includer of what the command line includes, which is looked for in the root first.
const std::string command_line = "<command line>";

struct Record {
  Id shared;                        // the record of the headers from outside the project, if any
  std::map<std::string, Id> files;  // by name
  Names absent;                     // headers, sorted
  Names missing;                    // files and folders that flags may name

  Fields fields() const { return Fields(shared, files, absent, missing); }
};

// Moves the paths from outside the project into the result.
Names take_outside(Names& paths, const Anchors& anchors) {
  const auto outside = std::ranges::stable_partition(
      paths, [&](const std::string& path) { return anchors.is_in_project(path); });
  Names taken(outside.begin(), outside.end());
  paths.erase(outside.begin(), outside.end());
  return taken;
}

Names full_paths(Names paths, const Names& more, const std::string& root) {
  paths.insert(paths.end(), more.begin(), more.end());
  for (std::string& path : paths) path = kb::path_from(root, path);
  return paths;
}

// What `#include MACRO` may have named: any file that was read, as seen from any of the folders.
Names possible_names(const Names& files, const Names& folders) {
  Names names;
  for (const std::string& file : files) {
    if (!file.starts_with('/')) names.push_back(file);
    for (const std::string& folder : folders) {
      if (file.starts_with(folder + "/")) names.push_back(file.substr(folder.size() + 1));
    }
  }
  return names;
}

}  // namespace

// A compiler is hundreds of megabytes. So a large file gets a quicker hash, which is remembered for
// as long as the file's inode and ctime stay the same.
Id content_id(const Store& store, const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  if (status.st_size < large_file) {
    const std::optional<std::string> bytes = kb::read_file(path);
    return bytes ? id_of(*bytes) : Id();
  }
  const Id note =
      Fields("content", status.st_dev, status.st_ino, status.st_size, changed_at(status).count())
          .id();
  if (std::optional<Id> known = store.read(Store::EntryKind::notes, note)) return std::move(*known);
  if (access(path.c_str(), R_OK) != 0) return {};
  // A second change within one tick of the clock would leave the ctime as it is.
  const bool settled =
      changed_at(status) + 2s < std::chrono::system_clock::now().time_since_epoch();
  Id id = Fields(status.st_size, kb::checksum(kb::MappedFile(path).bytes())).id();
  if (settled) store.write(Store::EntryKind::notes, note, id);
  return id;
}

std::string Anchors::name_of(const std::string& path) const {
  std::string name = portable({path}).front();
  if (toolchain.empty() || !name.starts_with(toolchain + "/")) return name;
  return std::string(anchor_mark) + path.substr(toolchain.size());
}

std::string Anchors::path_of(std::string_view name) const {
  if (!name.starts_with(anchor_mark)) return kb::path_from(root, name);
  const size_t end = std::min(name.find('/'), name.size());
  const auto folder = generated.find(std::string(name.substr(1, end - 1)));
  if (end > 1 && folder == generated.end()) return "";
  return (end > 1 ? folder->second : toolchain) + std::string(name.substr(end));
}

bool Anchors::is_in_project(const std::string& path) const {
  return !portable({path}).front().starts_with('/');
}

Names Anchors::portable(Names words) const {
  for (const auto& [name, folder] : generated) {
    const std::string anchor = std::string(anchor_mark) + name;
    for (std::string& word : words) word = kb::replaced(word, folder, anchor);
  }
  return words;
}

void Reads::add(const Reads& other) {
  for (const auto list :
       {&Reads::files, &Reads::opaque_files, &Reads::search_path, &Reads::forced_includes,
        &Reads::flags, &Reads::missing, &Reads::named_folders, &Reads::unknowns}) {
    Names& names = this->*list;
    names.insert(names.end(), (other.*list).begin(), (other.*list).end());
    std::ranges::sort(names);
    names.erase(std::unique(names.begin(), names.end()), names.end());
  }
  complete &= other.complete;
}

const Id& InputChecker::content(const std::string& name) {
  return contents_.get(name, [&] { return content_id(store_, anchors_.path_of(name)); });
}

const std::string& InputChecker::change_since(const Id& record) {
  return changes_.get(record, [&] { return find_change(record); });
}

std::string InputChecker::find_change(const Id& record) {
  const std::optional<std::string> bytes = store_.read(Store::EntryKind::inputs, record);
  if (!bytes) return damaged_entry;
  const auto shown = [&](const std::string& name) {
    const std::filesystem::path path =
        name.starts_with(anchor_mark) ? anchors_.path_of(name) : name;
    return path.lexically_normal().string();
  };

  FieldReader fields(*bytes);
  const Id shared(fields.text());
  for (const auto& [name, recorded] : fields.pairs()) {
    const Id& now = content(name);
    if (now != recorded) return shown(name) + (now.empty() ? " is gone" : " changed");
  }
  // Most of these lie in folders that are absent themselves.
  std::string folder;
  bool folder_exists = true;
  for (const std::string& name : fields.list()) {
    if (kb::folder_of(name) != folder) {
      folder = kb::folder_of(name);
      folder_exists = access(anchors_.path_of(folder).c_str(), F_OK) == 0;
    }
    if (folder_exists && kb::is_file(anchors_.path_of(name))) {
      return shown(name) + " is new on the include path";
    }
  }
  for (const std::string& name : fields.list()) {
    if (access(anchors_.path_of(name).c_str(), F_OK) == 0) return shown(name) + " is new";
  }
  return shared.empty() ? "" : change_since(shared);
}

InputRecorder::InputRecorder(const Store& store, Anchors anchors, const Names& busy_folders)
    : store_(store),
      anchors_(std::move(anchors)),
      watch_(store.scratch() + "clock",
             full_paths({".", store.folder() + "/tmp"}, busy_folders, anchors_.root)) {}

// A source adds a few headers of its own to hundreds that every source shares. They get a record
// apart, so that a project of many sources checks them once.
Id InputRecorder::record(const Reads& reads) {
  Paths own = {.sources = reads.complete ? reads.files : follow_includes(reads),
               .opaque = reads.opaque_files,
               .missing = reads.missing};
  // First, so that paths_read() has them even if there will be no record.
  for (const Names* paths : {&own.sources, &own.opaque}) {
    for (const std::string& path : *paths) content(path);
  }
  const std::string definitions = as_definitions(reads.flags);
  require_known_files(own.sources, definitions, reads);
  own.probed = probed_through_macros(own.sources, definitions, reads);
  const Written& shared =
      write({take_outside(own.sources, anchors_), take_outside(own.opaque, anchors_)}, reads, "");
  own.sources.push_back(command_line);
  const Written& written = write(own, reads, shared.id);

  check_unchanged(written.present);
  check_unchanged(shared.present);
  return written.id;
}

void InputRecorder::require_known_files(const Names& sources, const std::string& definitions,
                                        const Reads& reads) {
  if (!reads.unknowns.empty()) throw kb::Error(reads.unknowns.front());
  for (const std::string& path : sources) {
    if (!source(path).has_assembler_include) continue;
    throw kb::Error(path + " has assembly with .include or .incbin");
  }
  if (has_assembler_include(definitions)) {
    throw kb::Error("a flag has assembly with .include or .incbin");
  }
  const auto real = [&](const std::string& path) {
    return kb::real_path(kb::path_from(anchors_.root, path));
  };
  for (const std::string& folder : reads.named_folders) {
    if (std::ranges::count(reads.search_path, real(folder), real) != 0) continue;
    throw kb::Error("a flag names the folder " + folder + ", which is not on the include path");
  }
}

const Id& InputRecorder::content(const std::string& path) {
  return contents_.get(path,
                       [&] { return content_id(store_, kb::path_from(anchors_.root, path)); });
}

std::string InputRecorder::text(const std::string& path) const {
  return kb::read_file(kb::path_from(anchors_.root, path)).value_or("");
}

const InputRecorder::Source& InputRecorder::source(const std::string& path) {
  return sources_.get(path, [&] {
    const std::string code = text(path);
    return Source{includes_in(code), has_assembler_include(code)};
  });
}

// Every place where the compiler may have looked for what `includer` includes. Leaving the order of
// the search aside costs at worst a needless compile, and is right for #include_next too.
std::vector<InputRecorder::Candidate> InputRecorder::candidates(const std::string& includer,
                                                                const Reads& reads) {
  Names near_and_far = reads.search_path;
  near_and_far.emplace_back(kb::folder_of(includer));
  std::vector<Candidate> paths;
  const auto look = [&](const Names& folders, const Names& names, bool is_probed = false) {
    for (const std::string& folder : folders) {
      for (const std::string& name : names)
        paths.push_back({kb::path_from(folder, name), is_probed});
    }
  };
  if (includer == command_line) {
    look(near_and_far, reads.forced_includes);
    return paths;
  }
  for (const Include& include : source(includer).includes) {
    if (include.kind != Include::Kind::computed) {
      const bool angled = include.kind == Include::Kind::angled;
      look(angled ? reads.search_path : near_and_far, {include.name}, include.is_probe);
    } else if (!include.is_probe) {
      look(near_and_far, possible_names(reads.files, near_and_far));
    }
  }
  return paths;
}

Names InputRecorder::follow_includes(const Reads& reads) {
  std::set<std::string> found(reads.files.begin(), reads.files.end());
  Names pending = reads.files;
  pending.push_back(command_line);
  while (!pending.empty()) {
    const std::vector<Candidate> paths = candidates(pending.back(), reads);
    pending.pop_back();
    for (const Candidate& candidate : paths) {
      const std::string name = std::filesystem::path(candidate.path).lexically_normal();
      if (!content(name).empty() && found.insert(name).second) pending.push_back(name);
    }
  }
  return {found.begin(), found.end()};
}

// A macro may be defined in any file and used in any other, so this takes the compile as a whole.
Names InputRecorder::probed_through_macros(const Names& files, const std::string& definitions,
                                           const Reads& reads) {
  const auto has_such_a_probe = [](const std::vector<Include>& includes) {
    return std::ranges::any_of(includes, [](const Include& include) {
      return include.is_probe && include.kind == Include::Kind::computed;
    });
  };
  const bool in_a_file = std::ranges::any_of(
      files, [&](const std::string& path) { return has_such_a_probe(source(path).includes); });
  if (!in_a_file && !has_such_a_probe(includes_in(definitions))) return {};

  const auto& probes = probes_.get(Fields(files, definitions).id(), [&] {
    Names texts = {definitions};
    for (const std::string& path : files) texts.push_back(text(path));
    return probes_in(texts);
  });
  if (!probes) throw kb::Error("macros put together the name of a header for __has_include");
  std::set<std::string> paths;
  for (const Include& probe : *probes) {
    for (const std::string& folder : reads.search_path)
      paths.insert(kb::path_from(folder, probe.name));
    if (probe.kind == Include::Kind::angled) continue;
    for (const std::string& file : files)
      paths.insert(kb::path_from(kb::folder_of(file), probe.name));
  }
  return {paths.begin(), paths.end()};
}

const InputRecorder::Written& InputRecorder::write(const Paths& paths, const Reads& reads,
                                                   const Id& shared) {
  const Names forced = shared.empty() ? Names() : reads.forced_includes;
  const Fields key(paths.sources, paths.opaque, paths.probed, paths.missing, reads.search_path,
                   forced, shared);
  return written_.get(key.id(), [&] {
    Record record{.shared = shared};
    std::set<std::string> present;
    const auto add_file = [&](const std::string& path) {
      if (content(path).empty()) throw kb::Error(path + " cannot be read");
      record.files[anchors_.name_of(path)] = content(path);
      present.insert(path);
    };
    std::map<std::string, bool> looked_for;  // and whether by a probe
    for (const std::string& path : paths.probed) looked_for[path] = true;
    for (const std::string& path : paths.missing) record.missing.push_back(anchors_.name_of(path));
    std::ranges::for_each(paths.opaque, add_file);
    for (const std::string& path : paths.sources) {
      for (const Candidate& candidate : candidates(path, reads)) {
        looked_for[candidate.path] |= candidate.is_probed;
      }
      if (path != command_line) add_file(path);
    }
    for (const auto& [path, is_probed] : looked_for) {
      if (!kb::is_file(kb::path_from(anchors_.root, path))) {
        record.absent.push_back(anchors_.name_of(path));
      } else if (is_probed) {
        add_file(path);  // not every compiler lists a header that it found and did not read
      } else {
        present.insert(path);
      }
    }
    const Fields fields = record.fields();
    store_.write(Store::EntryKind::inputs, fields.id(), fields.bytes());
    return Written{fields.id(), Names(present.begin(), present.end())};
  });
}

void InputRecorder::check_unchanged(const Names& paths) const {
  std::set<std::string> steady;
  for (const std::string& path : paths) {
    if (watch_.has_changed(kb::path_from(anchors_.root, path), steady)) {
      throw kb::Error(path + " changed during the build");
    }
  }
}

}  // namespace aot
