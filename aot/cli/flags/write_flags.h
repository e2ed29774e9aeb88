// What the commands that write a bundle have in common.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "aot/cli/flags/command.h"
#include "bundler/model/contents.h"

namespace aot {

class Store;

struct WriteFlags {
  std::optional<std::string> compression;  // without it, the contents keep their own setting
  std::optional<std::string> max_size;

  // Throws a UsageError for a malformed size. Call it before any slow work.
  std::optional<uint64_t> size_cap() const;
};

// --compression and --max-size.
std::vector<Option> write_flags(WriteFlags& flags);

// Writes the bundle atomically, and returns its size. One that is over the cap is not written, and
// the Error says where its bytes go. With a `cache`, an output that is up to date is not packed
// again.
uint64_t save_bundle(bundler::Contents& contents, const std::string& path, const WriteFlags& flags,
                     unsigned threads, const Store* cache = nullptr);

// The flags of pack, prune and merge, whose output is a bundle that the user names.
struct OutputFlags : WriteFlags {
  std::string path;
  unsigned threads = 0;
  bool json = false;
};

// Throws a UsageError if `output` is a folder, or an existing source file or table.
void check_output(const std::string& output);

// Throws a UsageError if writing `output` would replace `input`.
void refuse_to_replace(const std::string& output, const std::string& input);

// `own`, followed by -o, -j, --json and write_flags().
std::vector<Option> with_output_flags(std::vector<Option> own, OutputFlags& flags);

// save_bundle(), and a line or a JSON value that says what was written.
void save_and_report(bundler::Contents& contents, const OutputFlags& flags);

}  // namespace aot
