// What a command wrote is stored under its key together with the record of its inputs. Which inputs
// it has is only known once it has run, so an index for each family lists the records to try. The
// index is no more than a hint: a record is checked against the files before it is used.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "aot/cache/inputs.h"
#include "support/host/process.h"

namespace aot {

// All that decides a command's outputs, but for the files that it reads. It is in parts so that
// --explain can say which one changed.
struct CommandKey {
  Id family;    // commands that read much the same files, such as those of one source and arch
  Id instance;  // which of the family this is
  Id flags;
  Id tools;
};

// What a command took; zero where that is not known.
struct Cost {
  kb::Seconds time{};
  uint64_t memory = 0;
};

struct CacheEntry {
  std::vector<kb::Blob> outputs;
  std::string metadata;  // whatever else its user needs on a hit
  bool used_pch = false;
  Id record;  // of its inputs
};

constexpr const char* not_cached = "it is not in the cache";

// Safe to call from any thread, but for start_recording().
class CommandCache {
 public:
  struct Lookup {
    std::optional<CacheEntry> entry;
    std::string reason;  // why there is none
    Cost cost;           // when it last ran, or else the most of any command in its family
  };

  CommandCache(const Store& store, const Anchors& anchors)
      : store_(store), anchors_(anchors), checker_(store, anchors) {}

  // Asks the store's remote too, if it has one. Unless `allows_pch`, an entry that was made with a
  // precompiled header is passed over.
  Lookup find(const CommandKey& key, bool allows_pch);

  // Call it before any job starts, with the folders that the jobs are known to read in.
  void start_recording(const std::vector<std::string>& folders) {
    recorder_.emplace(store_, anchors_, folders);
  }

  InputRecorder& recorder() { return *recorder_; }

  // Returns the entry with its outputs on disk, so that their memory can go.
  CacheEntry keep(const CommandKey& key, Cost cost, CacheEntry entry);

  // Does the slow first check of a new record now, and spares the next process that looks it up.
  void check_ahead(const Id& record) { checker_.change_since(record); }

  std::vector<std::string> input_paths();  // of the commands that were looked up or kept so far

 private:
  struct Line {
    std::string_view text;
    std::string_view instance;
    std::string_view variant;  // the start of the IDs of the flags and of the tools
    std::string_view record;
    bool used_pch = false;
    Cost cost;
  };
  struct Index {
    std::unique_ptr<const std::string> text;
    std::unordered_map<std::string_view, std::vector<Line>> lines;  // by instance, oldest first
    Cost most;
  };

  static std::optional<Line> parse_line(std::string_view text);
  Index read_index(const Id& family) const;
  std::optional<CacheEntry> read_entry(const CommandKey& key, const Line& line) const;
  Lookup find_here(const CommandKey& key, bool allows_pch);
  std::optional<CacheEntry> download(const CommandKey& key, bool allows_pch);
  void upload(const CommandKey& key, const Line& line);

  const Store& store_;
  Anchors anchors_;
  RecordChecker checker_;
  std::optional<InputRecorder> recorder_;
  kb::Memo<Index> indexes_;
  kb::Memo<bool> records_downloaded_;
  kb::Memo<bool> records_uploaded_;
};

}  // namespace aot
