// Tables that describe kernels, such as the tile sizes beside a library's assembly objects.
#pragma once

#include <map>
#include <string>

#include "aot/manifest/project.h"
#include "support/host/glob.h"

namespace aot {

struct SettingsSource {
  std::string glob;  // empty if there is none
  std::string key;   // the column of kernels' names

  auto operator<=>(const SettingsSource&) const = default;
};

class SettingsTables {
 public:
  using Settings = std::map<std::string, std::string>;

  SettingsTables(const Project& project, kb::Diagnostics& diagnostics)
      : project_(project), diagnostics_(diagnostics) {}

  // The other cells of the kernel's row; of several rows, those that agree. A table that lacks the
  // key column is about something else.
  const Settings& of(const SettingsSource& source, const std::string& kernel);

 private:
  using ByKernel = std::map<std::string, Settings, std::less<>>;

  void read(const std::string& path, const std::string& key, ByKernel& kernels);

  const Project& project_;
  kb::Diagnostics& diagnostics_;
  std::map<SettingsSource, ByKernel> sources_;
};

}  // namespace aot
