// An object depends on the files that the compiler read, and just as much on the files that it
// looked for and did not find: a new header early on the search path changes the result, though no
// old one has changed. So a record of inputs lists both, each by its name from an anchor.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "aot/cache/anchors.h"
#include "aot/cache/store.h"
#include "support/host/memo.h"

namespace aot {

// Identifies what a file holds; empty if it cannot be read.
Id content_id(const Store& store, const std::string& path);

struct Record {
  Id shared;  // the record of the headers from outside the project, if any
  std::set<std::pair<std::string, std::string>> same_places;  // names that must lead to one path
  std::map<std::string, Id> files;
  // Headers, by the deepest folder on the way to them that was there. The folder's name ends in a
  // slash unless it is empty. So does a header's name if it stands for all below it.
  std::map<std::string, std::set<std::string>> absent;
  std::set<std::string> missing;  // files and folders that flags may name

  static std::optional<Record> read(const Store& store, const Id& id);
  Id write(const Store& store) const;
};

// One record that holds only while each of these does. Throws if one of them is gone.
Id join_records(const Store& store, std::span<const Id> ids);

constexpr const char* damaged_entry = "its cache entry is missing or damaged";

// Says whether the files are still as a record has them. Safe to call from any thread.
class RecordChecker {
 public:
  RecordChecker(const Store& store, Anchors anchors)
      : store_(store), anchors_(std::move(anchors)) {}

  // Empty if nothing has changed, or else the first change: "gemm.h changed".
  const std::string& change_since(const Id& record);
  std::vector<std::string> names_checked();

 private:
  class Stamps;
  struct Content {
    uint64_t stamp = 0;  // from before it was read
    Id id;
  };

  std::string find_change(const Id& record);
  std::string changed_file(FieldReader& fields, Stamps& stamps);
  std::string new_header(FieldReader& fields, Stamps& stamps) const;
  std::string shown(std::string_view name) const;

  const Store& store_;
  Anchors anchors_;
  kb::Memo<Content> contents_;
  kb::Memo<std::string> changes_;
};

}  // namespace aot
