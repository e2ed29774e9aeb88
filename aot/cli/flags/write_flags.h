// What the commands that write a bundle have in common.
#pragma once

#include "aot/build/save.h"
#include "aot/cli/flags/command.h"

namespace aot {

struct WriteFlags {
  std::optional<std::string> compression;
  std::optional<std::string> format_version;
  std::optional<std::string> max_size;
  std::optional<std::string> max_spills;
  std::optional<std::string> max_scratch;
  std::optional<std::string> revision;

  // These throw a UsageError for a malformed value. Call them before any slow work.
  std::optional<uint64_t> size_cap() const;
  bundler::ResourceLimits limits() const;
  SaveOptions to_options(std::string path, unsigned threads) const;
};

Option compression_option(WriteFlags& flags);
std::vector<Option> limit_options(WriteFlags& flags);

// Those, --format-version, --max-size and --revision.
std::vector<Option> write_flags(WriteFlags& flags);

// The flags of pack, prune and merge, whose output is a bundle that the user names.
struct OutputFlags : WriteFlags {
  std::string path;
  unsigned threads = 0;
  bool json = false;
};

// `own`, followed by -o, -j, --json and write_flags().
std::vector<Option> with_output_flags(std::vector<Option> own, OutputFlags& flags);

// save_bundle(), and a line or a JSON value that says what was written.
void save_and_report(bundler::Contents contents, const OutputFlags& flags,
                     kb::Diagnostics& diagnostics);

}  // namespace aot
