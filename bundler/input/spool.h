#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "bundler/input/offload_bundle.h"

namespace bundler {

// A nameless temporary file for what compressed inputs expand to, which may not fit in memory.
// Thread-safe.
class Spool {
 public:
  // Returns the bundle, and where its expanded bytes start.
  std::pair<OffloadBundle, uint64_t> read_bundle(kb::Bytes bytes, ExpansionBudget& budget);

  std::string read(uint64_t offset, uint64_t size);

 private:
  void create();
  void append(kb::Bytes bytes);

  std::mutex mutex_;
  std::string folder_;
  std::unique_ptr<FILE, int (*)(FILE*)> file_ = {nullptr, std::fclose};
  uint64_t size_ = 0;
};

}  // namespace bundler
