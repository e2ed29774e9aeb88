// A job that runs while its inputs change may have read either version, so it must not be cached.
// The ctime tells, as no program can set it back.
#pragma once

#include <sys/stat.h>

#include <chrono>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace aot {

std::chrono::nanoseconds changed_at(const struct stat& status);

// Safe to call from any thread. Paths are absolute.
class ChangeWatch {
 public:
  // The watch starts now, by the clock of the file system that holds `scratch`. Files may come and
  // go in `busy_folders` and above them without a false alarm.
  ChangeWatch(const std::string& scratch, const std::vector<std::string>& busy_folders);

  // Whether the file has changed, or a link or folder on the way to it. `steady` holds those that
  // are known not to have, and grows.
  bool has_changed(const std::string& path, std::set<std::string>& steady, int links = 0) const;

 private:
  bool is_recent(const timespec& time) const;
  bool was_moved(const std::string& folder, const struct stat& status) const;

  std::chrono::nanoseconds started_;
  std::map<std::pair<dev_t, ino_t>, std::string> known_folders_;  // each with its real path
};

}  // namespace aot
