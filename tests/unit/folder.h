#pragma once

#include <unistd.h>

#include "support/host/atomic_file.h"
#include "support/host/files.h"

struct TestFolder : kb::TemporaryFolder {
  TestFolder()
      : TemporaryFolder(std::filesystem::temp_directory_path() /
                        ("unit-test-" + std::to_string(getpid()))) {}

  void write(const std::string& name, const std::string& text) const {
    kb::write_file(path() + "/" + name, text, kb::AtomicFile::Durability::unsynced);
  }
};
