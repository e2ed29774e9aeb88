#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "loader/format/model/objects.h"
#include "loader/format/v1/index.h"

struct ZSTD_DCtx_s;

namespace kb::v1 {

// A frame may need an earlier object as its prefix, and that one another, so reading an object
// decodes a short chain. No lock is held while decoding.
class ZstdFrameReader final : public FrameReader {
 public:
  ZstdFrameReader(const Index& index, const Grid::Row& root, Bytes stored,
                  uint64_t stored_checksum);

  uint64_t size() const override { return frames_.size(); }
  FrameEntry entry(uint64_t frame) const override;
  void read_into(uint64_t frame, char* out) const override;
  void verify_stored_bytes() const override;
  BaseCache& cache() const override { return cache_; }
  uint64_t frames_decoded() const override { return frames_decoded_; }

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
  uint64_t stored_checksum_;
  mutable BaseCache cache_;
  mutable std::vector<Decoder> idle_decoders_;
  mutable std::atomic<uint64_t> frames_decoded_ = 0;
};

}  // namespace kb::v1
