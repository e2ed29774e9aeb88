// An object is stored under its job's key together with the record of its inputs. Which inputs a
// job has is only known once it has run, so an index for each family lists the records to try. The
// index is no more than a hint: a record is checked against the files before it is used.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "aot/cache/inputs.h"
#include "aot/job/check.h"
#include "aot/toolchain/toolchain.h"

namespace aot {

// What a job took; zero where that is not known.
struct Cost {
  Seconds time{};
  uint64_t memory = 0;
};

// Safe to call from any thread, but for start_recording().
class ObjectCache {
 public:
  struct Lookup {
    std::optional<CheckedObject> object;
    std::string reason;  // why there is none
    Cost cost;           // when it last ran, or else the most of any job in its family
  };

  ObjectCache(const Store& store, const Anchors& anchors)
      : store_(store), anchors_(anchors), checker_(store, anchors) {}

  // Unless `allows_pch`, an object that was made with a precompiled header is passed over.
  Lookup find(const CommandKey& key, bool allows_pch);

  // Call it before any job starts, with the folders that the jobs are known to read in.
  void start_recording(const std::vector<std::string>& folders) {
    recorder_.emplace(store_, anchors_, folders);
  }

  // Stores the object, and frees its memory. Throws if an input changed while jobs ran.
  void keep(const CommandKey& key, const JobOutput& output, Cost cost, CheckedObject& object);

 private:
  struct Entry {
    std::string_view line;
    std::string_view variant;  // the start of the IDs of the flags and of the tools
    std::string_view record;
    bool used_pch = false;
    Cost cost;
  };
  struct Index {
    std::unique_ptr<const std::string> text;
    std::unordered_map<std::string_view, std::vector<Entry>> entries;  // by instance, oldest first
    Cost most;
  };

  Index read_index(const Id& family) const;
  std::optional<CheckedObject> read_object(const Id& id) const;

  const Store& store_;
  Anchors anchors_;
  InputChecker checker_;
  std::optional<InputRecorder> recorder_;
  kb::Memo<Index> indexes_;
};

}  // namespace aot
