#pragma once

#include <cstdint>
#include <filesystem>

#include "support/descriptor.h"
#include "support/mapped_file.h"

namespace kb {

// A file that appears at its path whole or not at all. It has no name until commit(), so not even
// SIGKILL leaves part of it behind, and a process that has the old file mapped keeps the old bytes.
class AtomicFile {
 public:
  // What users ship must survive a power cut. What can be made again need not wait for the disk.
  enum class Durability { synced, unsynced };

  // Makes the folders that lead to `path`.
  explicit AtomicFile(std::filesystem::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void append(Bytes bytes) { write_at(size_, bytes); }
  void write_at(uint64_t offset, Bytes bytes);
  void set_permissions(unsigned permissions);
  uint64_t size() const { return size_; }
  void commit(Durability durability = Durability::synced);
  bool is_in_place() const;  // it is committed, and nothing has replaced it

 private:
  std::filesystem::path path_;
  std::filesystem::path temporary_;  // empty while the file has no name
  Descriptor file_;
  uint64_t size_ = 0;
};

void write_file(const std::filesystem::path& path, Bytes bytes,
                AtomicFile::Durability durability = AtomicFile::Durability::synced);

}  // namespace kb
