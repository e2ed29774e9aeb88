// Bundles as a server or a release has them: files, wheels, and the names of installed ones.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "loader/lookup/bundle.h"

namespace aot {

// Whether `word` would be taken for the name of an installed bundle.
bool is_installed_name(const std::string& word);

class Sources {
 public:
  // The overlay comes first. `python` is the one whose packages have the installed names.
  Sources(const std::vector<std::string>& words, const std::string& python);

  size_t size() const { return files_.size(); }

  // The command that installs the arch's wheel. Empty unless there is one, and it is absent.
  std::string cure_for(const std::string& arch) const;

  // What these give must not outlive the sources.
  std::unique_ptr<kb::Bundle> open() const { return open(0, size()); }
  std::unique_ptr<kb::Bundle> open(size_t first, size_t count) const;

 private:
  void add(std::string name, const std::string& path);
  void add_wheel(const std::string& path);

  std::vector<std::pair<std::string, std::unique_ptr<kb::MappedFile>>> files_;
  std::vector<std::string> absent_wheels_;  // as requirements
};

}  // namespace aot
