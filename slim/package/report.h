// What `slim` did. Paths are below the output folder, or inside a wheel.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "slim/library/slim_file.h"

namespace slim {

struct UnitReport {
  std::string_view mode;
  std::string reason;
};

// Of a file with GPU code.
struct FileReport {
  std::string path;
  std::string why_unchanged;  // empty if it was slimmed
  uint64_t bytes_before = 0;
  uint64_t bytes_after = 0;
  std::map<kb::TargetId, ArchBytes> arches;
  std::vector<UnitReport> units;
};

struct NewFile {
  std::string path;
  uint64_t bytes = 0;
  std::string arch;  // of a bundle that is one of several
};

// Of a folder, a wheel, or all the loose files.
struct InputReport {
  std::string wheel;          // its file name, if it is one
  uint64_t bytes_before = 0;  // of the wheel, or else of the files with GPU code
  uint64_t bytes_after = 0;
  std::vector<FileReport> files;
  std::vector<NewFile> added;   // the shim and the bundles
  std::vector<NewFile> wheels;  // all that were made of it
};

}  // namespace slim
