// Finds the code objects in one file. Time and memory are bounded by the size of the file and by
// what its ExpansionBudget lets it expand to.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "bundler/input/spool.h"
#include "bundler/model/contents.h"
#include "bundler/model/selection.h"
#include "support/error.h"

namespace bundler {

struct InputFile {
  std::filesystem::path path;
  std::string name;  // for its objects
  bool must_hold_code = false;
};

struct ScannedFile {
  bool holds_code = false;  // in a form that can be packed, selected or not
  std::vector<Object> objects;
  std::vector<kb::Error> warnings;  // each names GPU code that is left out
};

// A file with such a name is never passed over, so an empty or cut one is an error.
bool has_object_extension(const std::filesystem::path& path);

// `bytes` is the whole file, and `release` is told of each part of it that has been read.
ScannedFile scan_file(const InputFile& file, kb::Bytes bytes, const Selection& selection,
                      const std::shared_ptr<Spool>& spool,
                      const std::function<void(kb::Bytes)>& release);

}  // namespace bundler
