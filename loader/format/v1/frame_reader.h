#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "loader/format/model/base_cache.h"
#include "loader/format/v1/index.h"

struct ZSTD_DCtx_s;

namespace kb {

struct FrameEntry {
  Bytes stored;
  uint64_t size = 0;  // of the object
  std::optional<uint64_t> base;
  uint64_t checksum = 0;  // of the object
};

// Decodes objects. A frame may need an earlier object as its prefix, and that one another, so
// reading an object decodes a short chain. Thread-safe, and no lock is held while decoding.
class FrameReader {
 public:
  FrameReader(const Index& index, const Grid::Row& root, Bytes frames);

  uint64_t size() const { return frames_.size(); }
  FrameEntry entry(uint64_t frame) const;

  // Fills entry(frame).size bytes. If they fail their checksum it clears them, and throws.
  void read(uint64_t frame, char* out) const;
  std::string read(uint64_t frame) const;

  // Checks the stored bytes themselves, of which a decoder may ignore a few.
  void check_stored_bytes(uint64_t expected) const;

  BaseCache& cache() const { return cache_; }
  uint64_t frames_decoded() const { return frames_decoded_; }

 private:
  struct FreeDecoder {
    void operator()(ZSTD_DCtx_s* decoder) const;
  };
  using Decoder = std::unique_ptr<ZSTD_DCtx_s, FreeDecoder>;

  bool is_base(uint64_t frame) const;
  Decoder take_decoder() const;
  bool decode(ZSTD_DCtx_s* decoder, const FrameEntry& frame, char* out, uint64_t depth) const;

  const Index* index_;
  Grid frames_;
  Bytes stored_;
  mutable BaseCache cache_;
  mutable std::vector<Decoder> idle_decoders_;
  mutable std::atomic<uint64_t> frames_decoded_ = 0;
};

}  // namespace kb
