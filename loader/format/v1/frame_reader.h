#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "loader/format/model/objects.h"
#include "loader/format/patch/model.h"
#include "loader/format/v1/index.h"
#include "support/lazy.h"

namespace kb::v1 {

// A frame may need an earlier object as its base, and that one another, so reading an object
// decodes a short chain. No lock is held while decoding.
class ChainReader final : public FrameReader {
 public:
  ChainReader(const Index& index, const Grid::Row& root, bool has_codecs, Bytes stored,
              uint64_t stored_checksum);
  ~ChainReader() override;

  uint64_t size() const override { return frames_.size(); }
  FrameEntry entry(uint64_t frame) const override;
  void read_into(uint64_t frame, char* out) const override;
  void verify_stored_bytes() const override;
  BaseCache& cache() const override { return cache_; }
  uint64_t frames_decoded() const override { return frames_decoded_; }

 private:
  class Workspace;

  bool is_base(uint64_t frame) const;
  const patch::Model& model(uint64_t number) const;
  std::unique_ptr<Workspace> take_workspace() const;
  bool decode(const FrameEntry& frame, Bytes base, char* out, Workspace& workspace) const;
  bool decode_chain(uint64_t frame, std::span<char> out, Workspace& workspace) const;

  const Index* index_;
  Grid frames_;
  std::optional<Grid> stored_models_;
  Bytes stored_;
  uint64_t stored_checksum_;
  std::vector<Lazy<patch::Model>> models_;
  mutable BaseCache cache_;
  mutable std::vector<std::unique_ptr<Workspace>> idle_workspaces_;
  mutable std::atomic<uint64_t> frames_decoded_ = 0;
};

}  // namespace kb::v1
