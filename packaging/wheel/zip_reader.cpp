#include "packaging/wheel/zip_reader.h"

#include <minizip/unzip.h>

#include <algorithm>
#include <memory>
#include <set>

#include <fmt/core.h>

#include "loader/format/model/limits.h"
#include "loader/format/model/object_name.h"
#include "support/error.h"
#include "support/host/atomic_file.h"

namespace packaging {
namespace {

constexpr uint64_t max_members = 1'000'000;
constexpr uint64_t max_total_size = uint64_t{64} << 30;

bool is_safe_name(std::string_view name) {
  if (name.ends_with('/')) name.remove_suffix(1);
  return !kb::object_name_fault(name);
}

class ZipReader {
 public:
  explicit ZipReader(const std::string& path)
      : path_(path), zip_(unzOpen64(path.c_str()), unzClose) {
    if (!zip_) throw kb::Error(path, "not a zip file, or one that is cut short");
  }

  // It only reads the directory, so a bomb is refused before any of it is unpacked.
  std::vector<ZipMember> list() {
    std::vector<ZipMember> members;
    std::set<std::string> names;
    uint64_t room = std::filesystem::file_size(path_);
    int status = unzGoToFirstFile(zip_.get());
    for (; status == UNZ_OK; status = unzGoToNextFile(zip_.get())) {
      unz_file_info64 info{};
      std::string name(kb::max_name_size, '\0');
      if (unzGetCurrentFileInfo64(zip_.get(), &info, name.data(), name.size(), nullptr, 0, nullptr,
                                  0) != UNZ_OK) {
        break;
      }
      name.resize(std::min<uint64_t>(info.size_filename, kb::max_name_size));
      if (info.size_filename > kb::max_name_size || !is_safe_name(name)) {
        throw error(name, "is not a path inside the wheel");
      }
      if (!names.insert(name).second) throw error(name, "is there twice");
      if (info.compression_method != 0 && info.compression_method != Z_DEFLATED) {
        throw error(name, "is neither stored nor deflated");
      }
      if (info.compressed_size > room) throw error(name, "overlaps other members");
      room -= info.compressed_size;
      total_size_ += std::min<uint64_t>(info.uncompressed_size, max_total_size + 1);
      if (total_size_ > max_total_size || members.size() == max_members) {
        throw kb::Error(path_,
                        fmt::format("the limits for a wheel are {} GiB unpacked, and {} files",
                                    max_total_size >> 30, max_members));
      }
      const auto mode = static_cast<unsigned>(info.external_fa >> 16);
      const unsigned usual_mode = name.ends_with('/') ? S_IFDIR | 0755 : S_IFREG | 0644;
      members.push_back({name, "", mode != 0 ? mode : usual_mode, info.compression_method != 0});
    }
    if (status != UNZ_END_OF_LIST_OF_FILE) throw kb::Error(path_, "the zip's directory is damaged");
    unzGoToFirstFile(zip_.get());
    return members;
  }

  // They must come in the order of the list.
  template <typename Progress>
  void extract(const ZipMember& member, const Progress& progress) {
    if (unzOpenCurrentFile(zip_.get()) != UNZ_OK) throw error(member.name, "is damaged");
    kb::AtomicFile file(member.path);
    unz_file_info64 info{};
    unzGetCurrentFileInfo64(zip_.get(), &info, nullptr, 0, nullptr, 0, nullptr, 0);
    const uint64_t end = done_ + info.uncompressed_size;
    int count = 0;
    while ((count = unzReadCurrentFile(zip_.get(), piece_.data(), piece_.size())) > 0) {
      file.append(kb::Bytes(piece_).substr(0, count));
      progress(done_ += count, total_size_);
    }
    const bool is_whole = count == 0 && done_ == end;
    if (unzCloseCurrentFile(zip_.get()) != UNZ_OK || !is_whole)
      throw error(member.name, "is damaged");
    file.commit(kb::AtomicFile::Durability::unsynced);
    unzGoToNextFile(zip_.get());
  }

  void skip() { unzGoToNextFile(zip_.get()); }

 private:
  kb::Error error(std::string_view name, std::string_view fault) const {
    return {path_, fmt::format("the member {} {}", kb::quote(name), fault)};
  }

  std::string path_;
  std::unique_ptr<void, decltype(&unzClose)> zip_;
  std::string piece_ = std::string(1 << 20, '\0');
  uint64_t total_size_ = 0;
  uint64_t done_ = 0;
};

}  // namespace

std::vector<ZipMember> unzip(const std::string& zip, const std::filesystem::path& folder,
                             const std::function<void(uint64_t, uint64_t)>& progress,
                             std::string_view suffix) {
  ZipReader reader(zip);
  std::vector<ZipMember> members;
  for (ZipMember& member : reader.list()) {
    if (!member.name.ends_with(suffix)) {
      reader.skip();
      continue;
    }
    member.path = folder / std::to_string(members.size());
    reader.extract(member, progress);
    members.push_back(std::move(member));
  }
  return members;
}

}  // namespace packaging
