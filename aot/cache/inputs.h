// An object depends on the files that the compiler read, and just as much on the files that it
// looked for and did not find: a new header early on the search path changes the result, though no
// old one has changed. So a record of inputs lists both. No mtime is ever trusted. Checking a
// record hashes the files, which is cheap because thousands of jobs share one record.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "aot/cache/change_watch.h"
#include "aot/cache/includes.h"
#include "aot/cache/store.h"
#include "support/host/memo.h"

namespace aot {

// Identifies what a file holds; empty if it cannot be read.
Id content_id(const Store& store, const std::string& path);

// Records name files from these folders, so that each may move.
struct Anchors {
  std::string root;                              // of the project
  std::map<std::string, std::string> generated;  // each [[generate]] step's folder, by its name
  std::string toolchain;                         // may be empty

  std::string name_of(const std::string& path) const;
  std::string path_of(std::string_view name) const;
  bool is_in_project(const std::string& path) const;

  // For a key: the words, with each generated folder's name in place of its path.
  std::vector<std::string> portable(std::vector<std::string> words) const;
};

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
  bool complete = true;                    // if not, the includes of `files` are followed as text

  void add(const Reads& other);
};

constexpr const char* damaged_entry = "its cache entry is missing or damaged";

// Says whether the files are still as a record has them. Safe to call from any thread.
class InputChecker {
 public:
  InputChecker(const Store& store, Anchors anchors) : store_(store), anchors_(std::move(anchors)) {}

  // Empty if nothing has changed, or else the first change: "gemm.h changed".
  const std::string& change_since(const Id& record);
  std::vector<std::string> names_checked() { return contents_.keys(); }

 private:
  const Id& content(const std::string& name);
  std::string find_change(const Id& record);

  const Store& store_;
  Anchors anchors_;
  kb::Memo<Id> contents_;
  kb::Memo<std::string> changes_;
};

// Writes records for the jobs that start after it was made. Each call throws an Error if a file has
// changed since then, since the job may have read it either before or after, or if the sources
// depend on files that cannot be told.
class InputRecorder {
 public:
  InputRecorder(const Store& store, Anchors anchors, const std::vector<std::string>& busy_folders);

  Id record(const Reads& reads);
  std::vector<std::string> paths_read() { return contents_.keys(); }

 private:
  struct Paths {
    std::vector<std::string> sources;
    std::vector<std::string> opaque;
    std::vector<std::string> probed;
    std::vector<std::string> missing;
  };
  struct Written {
    Id id;
    std::vector<std::string> present;  // the paths that must not change while jobs run
  };

  struct Source {
    std::vector<Include> includes;
    bool has_assembler_include = false;
  };
  struct Candidate {
    std::string path;
    bool is_probed = false;
  };

  const Id& content(const std::string& path);
  std::string text(const std::string& path) const;
  const Source& source(const std::string& path);
  std::vector<Candidate> candidates(const std::string& includer, const Reads& reads);
  std::vector<std::string> follow_includes(const Reads& reads);
  std::vector<std::string> probed_through_macros(const std::vector<std::string>& files,
                                                 const std::string& definitions,
                                                 const Reads& reads);
  void require_known_files(const std::vector<std::string>& sources, const std::string& definitions,
                           const Reads& reads);
  const Written& write(const Paths& paths, const Reads& reads, const Id& shared);
  void check_unchanged(const std::vector<std::string>& paths) const;

  const Store& store_;
  Anchors anchors_;
  ChangeWatch watch_;
  kb::Memo<Id> contents_;
  kb::Memo<Source> sources_;
  kb::Memo<std::optional<std::vector<Include>>> probes_;
  kb::Memo<Written> written_;
};

}  // namespace aot
