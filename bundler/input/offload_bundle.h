// Clang's offload bundles, plain and compressed (CCOB v1 to v3).
//
// LLVM's own reader finds the end of a bundle by searching for the next magic number, and drops
// bundles where the two kinds are mixed. This one goes by sizes alone.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "support/host/atomic_file.h"
#include "support/mapped_file.h"

namespace bundler {

struct OffloadEntry {
  std::string id;       // "hipv4-amdgcn-amd-amdhsa--gfx942:xnack-"
  uint64_t offset = 0;  // in the plain bundle
  uint64_t size = 0;
};

struct OffloadBundle {
  uint64_t stored_size = 0;
  bool is_compressed = false;
  std::vector<OffloadEntry> entries;
};

// How far all the compressed bundles of one file may expand. It is charged as they are decoded, so
// a decompression bomb is refused near its start, however large its file is.
class ExpansionBudget {
 public:
  static constexpr uint64_t max_ratio = 1000;
  static constexpr uint64_t usual_allowance = 128 << 20;  // for objects with large constant arrays

  explicit ExpansionBudget(uint64_t allowance = usual_allowance) : left_(allowance) {}

  void charge(uint64_t compressed, uint64_t expanded);

 private:
  uint64_t left_;
};

bool starts_offload_bundle(kb::Bytes bytes);

// Reads the bundle at the start of `bytes`. A compressed one may be larger than memory, so the
// plain bundle inside it is handed to `expanded` piece by piece. Throws an Error that has no place.
OffloadBundle read_offload_bundle(kb::Bytes bytes, ExpansionBudget& budget,
                                  const std::function<void(kb::Bytes)>& expanded);

// The gfx objects, by their IDs, of a bundle that fits in memory, as `hipcc --genco` writes them.
std::map<std::string, std::string> unbundle(kb::Bytes bytes);

// The start of a plain bundle whose entries lie at these offsets.
std::string offload_table(std::span<const OffloadEntry> entries);

// A plain bundle, compressed by the method of `model` and with its version of the header, so that
// any runtime that reads the one reads the other.
std::string compress_like(kb::Bytes model, kb::Bytes plain);

// Writes a plain bundle with an empty host entry first, as HIP expects. Each entry has its ID and
// size set, and `read` gives the bytes of the one at a position.
void write_offload_bundle(std::span<const OffloadEntry> entries,
                          const std::function<std::string(size_t)>& read, kb::AtomicFile& file);

}  // namespace bundler
