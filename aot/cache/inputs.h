// From what a compiler says that it read to a record, which also has all that it may have looked
// for.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "aot/cache/change_watch.h"
#include "aot/cache/includes.h"
#include "aot/cache/record.h"

namespace aot {

// What a compiler says that it used. Paths are relative to the root, or absolute.
struct Reads {
  std::vector<std::string> files;
  std::vector<std::string> opaque_files;  // not C++: programs, libraries, a generator's inputs
  std::vector<std::string> search_path;
  std::vector<std::string> forced_includes;
  std::vector<std::string> flags;          // for the macros that they define
  std::vector<std::string> missing;        // what a flag may have meant, had it been there
  std::vector<std::string> named_folders;  // by flags; nothing tells what was read in those
  std::vector<std::string> unknowns;       // each is a reason why more may have been read
  std::vector<std::string> pinned;         // anchors, or ".", whose path is part of the output
  bool complete = true;                    // if not, the includes of `files` are followed as text

  void add(const Reads& other);
};

// Writes records for the jobs that start after it was made. Each call throws an Error if a file has
// changed since then, since the job may have read it either before or after, or if the sources
// depend on files that cannot be told.
class InputRecorder {
 public:
  InputRecorder(const Store& store, Anchors anchors, const std::vector<std::string>& busy_folders);

  Id record(Reads reads);
  void check_unchanged(const std::vector<std::string>& names) const;
  std::vector<std::string> names_read() { return contents_.keys(); }

 private:
  // For each folder, the headers that were looked for there, and whether by a probe.
  using Lookups = std::map<std::string, std::map<std::string, bool>>;

  struct Part {
    std::vector<std::string> sources;
    std::vector<std::string> opaque;
    std::vector<std::string> missing;
    std::vector<std::string> pinned;
    Lookups probed;
  };
  struct Written {
    Id id;
    std::vector<std::string> present;  // the files that must not change while jobs run
  };
  struct Source {
    std::vector<Include> includes;
    bool has_assembler_include = false;
  };

  const Id& content(const std::string& name);
  std::string text(const std::string& name) const;
  const Source& source(const std::string& name);
  void add_lookups(const std::string& includer, const Reads& reads, Lookups& lookups);
  std::vector<std::string> follow_includes(const Reads& reads);
  Lookups probed_through_macros(const std::vector<std::string>& files,
                                const std::string& definitions);
  void require_known_files(const std::vector<std::string>& sources, const std::string& definitions,
                           const Reads& reads);
  const Written& write(const Part& part, const Reads& reads, const Id& shared);

  const Store& store_;
  Anchors anchors_;
  ChangeWatch watch_;
  kb::Memo<Id> contents_;
  kb::Memo<Source> sources_;
  kb::Memo<std::optional<std::vector<Include>>> probes_;
  kb::Memo<Written> written_;
};

}  // namespace aot
