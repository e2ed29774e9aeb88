// Slims files that ship together, and so share their bundle.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "bundler/delta/compress.h"
#include "slim/package/report.h"
#include "support/host/diagnostics.h"

namespace slim {

struct Settings {
  Request request;
  bundler::Compression compression = bundler::Compression::balanced;
  unsigned threads = 1;
  bundler::OnProgress progress;
  kb::Diagnostics* diagnostics = nullptr;
};

struct Member {
  std::string name;    // its path below the output's root
  std::string source;  // where to read it
  std::string place;   // what messages call it
  unsigned permissions = 0644;
  // Where it is loaded from, below the same root: its own folder first, and then those of links.
  std::vector<std::filesystem::path> folders;
  std::string why_no_shim;
};

struct Group {
  std::vector<Member> members;
  std::filesystem::path runtime_folder;                          // for the shim and the bundles
  std::string stem;                                              // of the bundles' names
  std::function<std::string(const std::string& arch)> wheel_of;  // as pip takes it; may be unset
};

// Writes the files that change, and those that they need, below `root`, and no others. What a file
// needs is in place before it is.
InputReport slim_group(const Group& group, const std::filesystem::path& root,
                       const Settings& settings);

}  // namespace slim
