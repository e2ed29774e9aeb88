// Finds the code objects in files and folders: loose, in offload bundles, or in host libraries.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "bundler/model/contents.h"
#include "bundler/model/selection.h"
#include "support/host/diagnostics.h"

namespace bundler {

struct FoundObjects {
  std::vector<Object> objects;
  std::vector<std::filesystem::path> files;  // those that hold GPU code, selected or not
  uint64_t other_files = 0;                  // in the folders
};

// An object's name is its file's path below the input folder, or the name of an input file. Where a
// file holds several offload bundles, "#0", "#1" and so on follow. Every object is checked, and two
// different ones with the same name and target ID are an error. Warnings come in the order of the
// files, whatever `threads` is.
FoundObjects find_objects(const std::vector<std::string>& inputs, const Selection& selection,
                          unsigned threads, kb::Diagnostics& diagnostics);

}  // namespace bundler
