#include "aot/cache/change_watch.h"

#include <fcntl.h>

#include <filesystem>
#include <thread>

#include "support/descriptor.h"
#include "support/error.h"
#include "support/host/files.h"

namespace aot {
namespace {

using namespace std::chrono_literals;
using Time = std::chrono::nanoseconds;

constexpr int max_links = 40;  // as in Linux

Time time_of(const timespec& time) {
  return std::chrono::seconds(time.tv_sec) + Time(time.tv_nsec);
}

// A time that is later than every change so far, and no later than any change to come. File times
// advance in ticks, so this waits for the next one.
Time next_file_time(const std::string& scratch) {
  const kb::Descriptor file(open(scratch.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
  const auto touch = [&] {
    struct stat status{};
    if (futimens(file.get(), nullptr) != 0 || fstat(file.get(), &status) != 0) {
      throw kb::io_error(scratch, "write");
    }
    return changed_at(status);
  };
  const Time first = touch();
  for (Time waited{}; waited < 2s && touch() == first; waited += 1ms) {
    std::this_thread::sleep_for(1ms);
  }
  return touch();
}

}  // namespace

Time changed_at(const struct stat& status) { return time_of(status.st_ctim); }

ChangeWatch::ChangeWatch(const std::string& scratch, const std::vector<std::string>& busy_folders)
    : started_(next_file_time(scratch)) {
  for (const std::string& busy : busy_folders) {
    for (std::string folder = kb::real_path(busy); !folder.empty();
         folder = kb::folder_of(folder)) {
      struct stat status{};
      if (stat(folder.c_str(), &status) != 0) continue;
      known_folders_[{status.st_dev, status.st_ino}] = folder;
    }
  }
}

bool ChangeWatch::is_recent(const timespec& time) const {
  const Time now = std::chrono::system_clock::now().time_since_epoch();
  const Time rounding = time.tv_nsec == 0 ? 1s : 0s;  // some keep whole seconds only
  // A time far ahead comes from a clock that was since put back, and not from this build.
  return time_of(time) + rounding >= started_ && time_of(time) < std::max(now, started_) + 1h;
}

// A rename sets the ctime of a folder and of its parent. So does a new file in each, but that sets
// the mtime too, and leaves the folder where it was at the start.
bool ChangeWatch::was_moved(const std::string& folder, const struct stat& status) const {
  if (!is_recent(status.st_ctim)) return false;
  struct stat parent{};
  if (stat((folder + "/..").c_str(), &parent) == 0 && !is_recent(parent.st_ctim)) return false;
  const auto known = known_folders_.find({status.st_dev, status.st_ino});
  return known == known_folders_.end() || known->second != kb::real_path(folder) ||
         changed_at(status) != time_of(status.st_mtim);
}

bool ChangeWatch::has_changed(const std::string& path, std::set<std::string>& steady,
                              int links) const {
  if (path.empty() || steady.contains(path)) return false;
  const std::string folder(kb::folder_of(path));
  struct stat status{};
  if (links > max_links || has_changed(folder, steady, links) ||
      lstat(path.c_str(), &status) != 0) {
    return true;
  }
  if (S_ISDIR(status.st_mode) ? was_moved(path, status) : is_recent(status.st_ctim)) return true;
  if (S_ISLNK(status.st_mode)) {
    std::error_code error;
    const std::string target = std::filesystem::read_symlink(path, error);
    if (error || has_changed(kb::path_from(folder + "/.", target), steady, links + 1)) return true;
  }
  steady.insert(path);
  return false;
}

}  // namespace aot
