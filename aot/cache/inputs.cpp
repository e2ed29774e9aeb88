#include "aot/cache/inputs.h"

#include <filesystem>
#include <set>
#include <unordered_map>

#include "aot/cache/probes.h"
#include "support/error.h"
#include "support/host/files.h"

namespace aot {
namespace {

using Names = std::vector<std::string>;

// Past this many, a record has the folder that is not there in place of the headers below it.
constexpr size_t most_absent_below = 8;

// The includer of what the command line includes, which is looked for in the root first.
const std::string command_line = "<command line>";
// Among lookups, it stands for each folder of the search path.
const std::string everywhere = "<search path>";

// Moves the names from outside the project into the result.
Names take_outside(Names& names, const Anchors& anchors) {
  const auto outside = std::ranges::stable_partition(
      names, [&](const std::string& name) { return anchors.is_in_project(name); });
  Names taken(outside.begin(), outside.end());
  names.erase(outside.begin(), outside.end());
  return taken;
}

Names full_paths(Names paths, const Names& more, const std::string& root) {
  paths.insert(paths.end(), more.begin(), more.end());
  for (std::string& path : paths) path = kb::path_from(root, path);
  return paths;
}

// What `#include MACRO` may have named: any file that was read, as seen from any of the folders.
Names possible_headers(const Names& files, Names folders, const Anchors& anchors) {
  for (std::string& folder : folders) folder = anchors.spelling_of(folder) + "/";
  Names headers;
  for (const std::string& name : files) {
    const std::string file = anchors.spelling_of(name);
    if (!file.starts_with('/')) headers.push_back(file);
    for (const std::string& folder : folders) {
      if (file.starts_with(folder)) headers.push_back(file.substr(folder.size()));
    }
  }
  return headers;
}

// Calls `look` with each folder, header and whether it is probed. Leaving the order of the search
// aside costs at worst a needless compile, and is right for #include_next too.
void for_each_lookup(const auto& lookups, const Names& search_path, const auto& look) {
  for (const auto& [where, headers] : lookups) {
    for (const std::string& folder : where == everywhere ? search_path : Names{where}) {
      for (const auto& [header, is_probed] : headers) look(folder, header, is_probed);
    }
  }
}

// Finds which headers are not there, with one question for each folder that is not.
class AbsentHeaders {
 public:
  explicit AbsentHeaders(const Anchors& anchors) : anchors_(anchors) {}

  // False if it is there.
  bool add(const std::string& searched, std::string_view header) {
    std::string folder = searched.empty() || header.starts_with('/') ? "" : searched + "/";
    for (size_t slash = 0; (slash = header.find('/')) != std::string_view::npos;) {
      const std::string next = folder + std::string(header.substr(0, slash + 1));
      const auto [known, is_new] = folders_.try_emplace(next);
      if (is_new) known->second = kb::is_folder(anchors_.path_of(next));
      if (!known->second) break;
      folder = next;
      header.remove_prefix(slash + 1);
    }
    const size_t first = header.find('/') + 1;
    if (first == 0 && kb::is_file(anchors_.path_of(folder + std::string(header)))) return false;
    auto& below = headers_[{folder, std::string(header.substr(0, first))}];
    if (first == 0 || below.size() <= most_absent_below) below.emplace(header);
    return true;
  }

  void write_to(Record& record) {
    for (auto& [place, headers] : headers_) {
      if (!place.second.empty() && headers.size() > most_absent_below) headers = {place.second};
      record.absent[place.first].merge(headers);
    }
  }

 private:
  const Anchors& anchors_;
  std::unordered_map<std::string, bool> folders_;
  // By the folder that is there, and the one in it that is not.
  std::map<std::pair<std::string, std::string>, std::set<std::string>> headers_;
};

// "outer/inner/a.h" is recorded from the anchor "inner", which must then stay where it is in
// "outer".
void keep_nesting(const std::string& name, const Anchors& anchors, Record& record) {
  const std::string recorded = anchors.name_of(anchors.spelling_of(name));
  if (recorded == name) return;
  const std::string_view inner = anchor_of(recorded);
  record.same_places.emplace(inner, name.substr(0, name.size() - (recorded.size() - inner.size())));
}

}  // namespace

void Reads::add(const Reads& other) {
  for (const auto list :
       {&Reads::files, &Reads::opaque_files, &Reads::search_path, &Reads::forced_includes,
        &Reads::flags, &Reads::missing, &Reads::named_folders, &Reads::unknowns, &Reads::pinned}) {
    Names& names = this->*list;
    names.insert(names.end(), (other.*list).begin(), (other.*list).end());
    std::ranges::sort(names);
    names.erase(std::unique(names.begin(), names.end()), names.end());
  }
  complete &= other.complete;
}

InputRecorder::InputRecorder(const Store& store, Anchors anchors, const Names& busy_folders)
    : store_(store),
      anchors_(std::move(anchors)),
      watch_(store.scratch() + "clock",
             full_paths({".", store.folder() + "/tmp"}, busy_folders, anchors_.root)) {}

// A source adds a few headers of its own to hundreds that every source shares. They get a record
// apart, so that a project of many sources stores and checks them once.
Id InputRecorder::record(Reads reads) {
  for (Names* paths : {&reads.files, &reads.opaque_files, &reads.search_path, &reads.missing,
                       &reads.named_folders, &reads.pinned}) {
    for (std::string& path : *paths) path = anchors_.name_of(path);
  }
  Part own = {.sources = reads.complete ? reads.files : follow_includes(reads),
              .opaque = reads.opaque_files,
              .missing = reads.missing,
              .pinned = reads.pinned};
  // First, so that names_read() has them even if there will be no record.
  for (const Names* names : {&own.sources, &own.opaque}) {
    for (const std::string& name : *names) content(name);
  }
  const std::string definitions = as_definitions(reads.flags);
  require_known_files(own.sources, definitions, reads);
  own.probed = probed_through_macros(own.sources, definitions);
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
  for (const std::string& name : sources) {
    if (!source(name).has_assembler_include) continue;
    throw kb::Error(anchors_.spelling_of(name) + " has assembly with .include or .incbin");
  }
  if (has_assembler_include(definitions)) {
    throw kb::Error("a flag has assembly with .include or .incbin");
  }
  const auto real = [&](const std::string& name) { return kb::real_path(anchors_.path_of(name)); };
  for (const std::string& folder : reads.named_folders) {
    if (std::ranges::count(reads.search_path, real(folder), real) != 0) continue;
    throw kb::Error("a flag names the folder " + anchors_.spelling_of(folder) +
                    ", which is not on the include path");
  }
}

const Id& InputRecorder::content(const std::string& name) {
  return contents_.get(name, [&] { return content_id(store_, anchors_.path_of(name)); });
}

std::string InputRecorder::text(const std::string& name) const {
  return kb::read_file(anchors_.path_of(name)).value_or("");
}

const InputRecorder::Source& InputRecorder::source(const std::string& name) {
  return sources_.get(name, [&] {
    const std::string code = text(name);
    return Source{includes_in(code), has_assembler_include(code)};
  });
}

// Every place where the compiler may have looked for what `includer` includes.
void InputRecorder::add_lookups(const std::string& includer, const Reads& reads, Lookups& lookups) {
  const std::string near(kb::folder_of(includer));
  const auto look = [&](const std::string& header, bool is_near, bool is_probe = false) {
    lookups[everywhere][header] |= is_probe;
    if (is_near) lookups[near][header] |= is_probe;
  };
  if (includer == command_line) {
    for (const std::string& header : reads.forced_includes) {
      // An absolute one is looked for nowhere else, and its folder may be an anchor.
      if (!header.starts_with('/')) look(header, true);
    }
    return;
  }
  bool has_computed = false;
  for (const Include& include : source(includer).includes) {
    if (include.kind != Include::Kind::computed)
      look(include.name, include.kind == Include::Kind::quoted, include.is_probe);
    has_computed |= include.kind == Include::Kind::computed && !include.is_probe;
  }
  if (!has_computed) return;
  Names folders = reads.search_path;
  folders.push_back(near);
  for (const std::string& header : possible_headers(reads.files, folders, anchors_))
    look(header, true);
}

Names InputRecorder::follow_includes(const Reads& reads) {
  std::set<std::string> found(reads.files.begin(), reads.files.end());
  Names pending = reads.files;
  const auto take = [&](const std::string& folder, const std::string& header, bool /*is_probed*/) {
    const std::filesystem::path path = kb::path_from(anchors_.spelling_of(folder), header);
    const std::string name = anchors_.name_of(path.lexically_normal().native());
    if (!content(name).empty() && found.insert(name).second) pending.push_back(name);
  };
  for (const std::string& header : reads.forced_includes) take("", header, false);
  for (pending.push_back(command_line); !pending.empty();) {
    Lookups lookups;
    add_lookups(pending.back(), reads, lookups);
    pending.pop_back();
    for_each_lookup(lookups, reads.search_path, take);
  }
  return {found.begin(), found.end()};
}

// A macro may be defined in any file and used in any other, so this takes the compile as a whole.
InputRecorder::Lookups InputRecorder::probed_through_macros(const Names& files,
                                                            const std::string& definitions) {
  const auto has_such_a_probe = [](const std::vector<Include>& includes) {
    return std::ranges::any_of(includes, [](const Include& include) {
      return include.is_probe && include.kind == Include::Kind::computed;
    });
  };
  const bool in_a_file = std::ranges::any_of(
      files, [&](const std::string& name) { return has_such_a_probe(source(name).includes); });
  if (!in_a_file && !has_such_a_probe(includes_in(definitions))) return {};

  const auto& probes = probes_.get(Fields(files, definitions).id(), [&] {
    Names texts = {definitions};
    for (const std::string& name : files) texts.push_back(text(name));
    return probes_in(texts);
  });
  if (!probes) throw kb::Error("macros put together the name of a header for __has_include");
  Lookups lookups;
  for (const Include& probe : *probes) {
    lookups[everywhere][probe.name] = true;
    if (probe.kind == Include::Kind::angled) continue;
    for (const std::string& file : files)
      lookups[std::string(kb::folder_of(file))][probe.name] = true;
  }
  return lookups;
}

const InputRecorder::Written& InputRecorder::write(const Part& part, const Reads& reads,
                                                   const Id& shared) {
  Fields key(part.sources, part.opaque, part.missing, part.pinned, reads.search_path,
             shared.empty() ? Names() : reads.forced_includes, shared);
  for_each_lookup(part.probed, {everywhere},
                  [&](auto& folder, auto& header, bool) { key.add_pair(folder, header); });
  return written_.get(key.id(), [&] {
    Record record{.shared = shared, .missing = {part.missing.begin(), part.missing.end()}};
    for (const std::string& name : part.pinned)
      record.same_places.emplace(name, anchors_.path_of(name));
    std::set<std::string> present;
    const auto add_file = [&](const std::string& name) {
      if (content(name).empty()) throw kb::Error(anchors_.spelling_of(name) + " cannot be read");
      record.files[name] = content(name);
      present.insert(name);
    };
    std::ranges::for_each(part.opaque, add_file);
    Lookups lookups = part.probed;
    for (const std::string& name : part.sources) {
      add_lookups(name, reads, lookups);
      if (name != command_line) add_file(name);
    }
    AbsentHeaders absent(anchors_);
    for_each_lookup(lookups, reads.search_path, [&](auto& folder, auto& header, bool is_probed) {
      if (absent.add(folder, header)) return;
      const std::string name = kb::path_from(folder, header);
      // Not every compiler lists a header that it found and did not read.
      if (is_probed) add_file(name);
      present.insert(name);
      keep_nesting(name, anchors_, record);
    });
    absent.write_to(record);
    return Written{record.write(store_), Names(present.begin(), present.end())};
  });
}

void InputRecorder::check_unchanged(const Names& names) const {
  std::set<std::string> steady;
  for (const std::string& name : names) {
    if (watch_.has_changed(anchors_.path_of(name), steady)) {
      throw kb::Error(anchors_.spelling_of(name) + " changed during the build");
    }
  }
}

}  // namespace aot
