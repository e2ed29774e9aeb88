// Wheels that hold a bundle. python/kbundle/_installed.py is what finds it there again.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "packaging/wheel/publishing.h"
#include "support/host/atomic_file.h"

namespace packaging {

// A name in its normal form, with single dashes and no capitals. Throws if it is not a name.
std::string normal_name(std::string_view name);

// Throws unless `version` is in the normal form of PEP 440.
void check_version(std::string_view version);

struct Release {
  std::string name;  // in its normal form
  std::string version;
  std::filesystem::path folder;
  Publishing publishing;
};

// A wheel that is written, but has no name in the folder until its file is committed.
struct Wheel {
  std::filesystem::path path;
  std::unique_ptr<kb::AtomicFile> file;
  std::map<std::string, uint64_t> shares;  // the bytes of its bundle that each arch's code takes
};

// Both verify the bundle first.
std::vector<Wheel> write_one_wheel(const std::string& bundle, const Release& release);
// A front wheel with an extra for each GPU that is served, and then a wheel for each arch.
std::vector<Wheel> write_split_wheels(const std::string& bundle, const Release& release,
                                      unsigned threads);

}  // namespace packaging
