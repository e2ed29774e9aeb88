// Finds the code objects in files and folders: loose, or in offload bundles, host libraries and
// static archives.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "bundler/input/file_scanner.h"
#include "bundler/model/contents.h"
#include "bundler/model/selection.h"
#include "support/host/diagnostics.h"

namespace bundler {

struct FoundObjects {
  std::vector<Object> objects;
  std::vector<std::filesystem::path> files;  // those that hold GPU code, selected or not
  uint64_t other_files = 0;                  // in the folders, with no sign of GPU code
};

// Each input file, and all that is below each input folder, sorted.
std::vector<InputFile> list_inputs(const std::vector<std::string>& inputs);

// An object's name is its file's path below the input folder, or the name of an input file. In an
// archive, "/" and the member's name follow, and where there are several offload bundles, "#0",
// "#1" and so on. Every object is checked, and two different ones with the same name and target ID
// are an error. GPU code that is left out gets a warning, in the order of the files.
FoundObjects find_objects(const std::vector<InputFile>& files, const Selection& selection,
                          unsigned threads, kb::Diagnostics& diagnostics);

}  // namespace bundler
