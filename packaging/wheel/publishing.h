// What an index and pip want to know of a release: its licence, its links and its dependencies.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace packaging {

// Each call throws an Error if the text cannot stand in a wheel's metadata.
class Publishing {
 public:
  void set_license(const std::string& expression);  // SPDX's: "MIT AND Apache-2.0"
  void add_license_file(const std::string& path);
  void add_url(const std::string& text);  // "Source=https://...", or a homepage's URL
  void add_requirement(const std::string& requirement);  // "torch>=2.4"

  // Their contents, by their names below the metadata's licenses/.
  const std::map<std::string, std::string>& license_files() const { return license_files_; }
  bool has_license() const { return !license_.empty() || !license_files_.empty(); }

  // The lines of METADATA. The first loader reads neither members nor format version 2.
  std::string fields(bool needs_newer_loader) const;

 private:
  std::string license_;
  std::map<std::string, std::string> license_files_;
  std::map<std::string, std::string> urls_;  // by label
  std::vector<std::string> requirements_;
};

}  // namespace packaging
