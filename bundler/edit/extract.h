#pragma once

#include <cstdint>
#include <filesystem>

#include "bundler/model/selection.h"
#include "loader/format/bundle_file.h"

namespace bundler {

enum class ExtractFormat {
  code_object,     // FOLDER/<target ID>/<name>, members too, with '_' for each ':' of the ID
  offload_bundle,  // FOLDER/<name>, which holds that name's object for each target ID
};

struct Extracted {
  uint64_t objects = 0;
  uint64_t files = 0;
};

// Writes the selected objects. Whatever the bundle says, nothing is written outside `folder`: every
// path is checked first, and a symbolic link below `folder` is never followed.
Extracted extract_objects(const kb::BundleFile& file, const Selection& selection,
                          ExtractFormat format, const std::filesystem::path& folder,
                          unsigned threads);

}  // namespace bundler
