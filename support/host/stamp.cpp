#include "support/host/stamp.h"

#include <fcntl.h>
#include <sys/statvfs.h>

#include <array>

#include "support/checksum.h"
#include "support/load.h"

namespace kb {
namespace {

using namespace std::chrono_literals;

std::chrono::nanoseconds ctime_of(const struct stat& status) {
  return std::chrono::seconds(status.st_ctim.tv_sec) +
         std::chrono::nanoseconds(status.st_ctim.tv_nsec);
}

}  // namespace

uint64_t stamp_of(const struct stat& status) {
  const std::array<uint64_t, 4> parts = {status.st_dev, status.st_ino,
                                         static_cast<uint64_t>(status.st_size),
                                         static_cast<uint64_t>(ctime_of(status).count())};
  return checksum(bytes_of(parts));
}

size_t Stamper::enter_folder_of(const std::string& path) {
  const size_t name = path.rfind('/') + 1;
  if (std::string_view(path).substr(0, name) == folder_path_) return name;
  const std::string& folder = folder_path_.emplace(path, 0, name);
  folder_ = Descriptor(open(name == 0 ? "." : folder.c_str(), O_PATH | O_CLOEXEC));
  is_image_.reset();
  return name;
}

std::optional<struct stat> Stamper::status_of(const std::string& path) {
  const size_t name = enter_folder_of(path);
  struct stat status{};
  if (fstatat(folder_.get(), path.c_str() + name, &status, AT_EMPTY_PATH) != 0) return std::nullopt;
  return status;
}

bool Stamper::is_settled(const std::string& path, const struct stat& status) {
  if (ctime_of(status) + 2s > started_) return false;
  if (status.st_ctim.tv_nsec != 0) return true;
  enter_folder_of(path);
  struct statvfs system{};
  if (!is_image_)
    is_image_ = fstatvfs(folder_.get(), &system) != 0 || (system.f_flag & ST_RDONLY) != 0;
  return !*is_image_;
}

uint64_t Stamper::settled_stamp(const std::string& path) {
  const std::optional<struct stat> status = status_of(path);
  return status && is_settled(path, *status) ? stamp_of(*status) : 0;
}

}  // namespace kb
