// Finds the entries of Triton's and FlyDSL's caches among some files.
#pragma once

#include <vector>

#include "bundler/input/file_scanner.h"

namespace bundler {

struct JitEntries {
  std::vector<Object> objects;  // and members
  std::vector<kb::Error> warnings;
  std::vector<std::filesystem::path> files;  // that belong to the caches, kept or not
};

// Removes from `files` those that belong to a cache. Of two entries with one name, the first stays.
JitEntries take_jit_entries(std::vector<InputFile>& files, const Selection& selection,
                            unsigned threads);

}  // namespace bundler
