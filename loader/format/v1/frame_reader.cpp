#include "loader/format/v1/frame_reader.h"

#include <algorithm>

#include <zstd.h>

#include "loader/format/model/limits.h"
#include "loader/format/model/zstd_frame.h"
#include "support/checksum.h"
#include "support/locks.h"

namespace kb::v1 {

using layout::Frames;

void ZstdFrameReader::FreeDecoder::operator()(ZSTD_DCtx* decoder) const { ZSTD_freeDCtx(decoder); }

ZstdFrameReader::ZstdFrameReader(const Index& index, const Grid::Row& root, Bytes stored,
                                 uint64_t stored_checksum)
    : index_(&index),
      frames_(root.grid(layout::Root::frames, Frames::count)),
      stored_(stored),
      stored_checksum_(stored_checksum) {}

FrameEntry ZstdFrameReader::entry(uint64_t frame) const {
  const Grid::Row row = frames_[frame];
  const uint64_t end = row.at_most(Frames::end, stored_.size());
  const uint64_t start = frame == 0 ? 0 : frames_[frame - 1].at_most(Frames::end, end);
  // A base always comes earlier, so there can be no cycle.
  const uint64_t distance = row.at_most(Frames::base_distance, frame);
  const Bytes stored = stored_.substr(start, end - start);
  const uint64_t size = row.at_most(Frames::size, max_object_size);
  // Callers allocate this much, so a large claim must be one that the frame's blocks could hold.
  if (size > ZSTD_BLOCKSIZE_MAX && size > zstd_frame_capacity(stored).value_or(0)) {
    index_->damaged("frame " + std::to_string(frame) + " cannot hold the size that it claims");
  }
  return {.stored = stored,
          .size = size,
          .base = distance == 0 ? std::nullopt : std::optional(frame - distance),
          .checksum = row[Frames::checksum]};
}

ZstdFrameReader::Decoder ZstdFrameReader::take_decoder() const {
  if (const auto lock = lock_state(); !idle_decoders_.empty()) {
    Decoder decoder = std::move(idle_decoders_.back());
    idle_decoders_.pop_back();
    return decoder;
  }
  Decoder decoder(ZSTD_createDCtx());
  if (!decoder) throw std::bad_alloc();
  return decoder;
}

// Bases are not checked: damage to one that matters shows in the object that is asked for.
bool ZstdFrameReader::decode(ZSTD_DCtx* decoder, const FrameEntry& frame, char* out,
                             uint64_t depth) const {
  if (!zstd_frame_capacity(frame.stored)) return false;
  BaseCache::Data prefix;
  size_t prefix_size = 0;
  if (frame.base) {
    if (depth == max_chain_depth) index_->damaged("an object's chain of bases is too long");
    const FrameEntry base = entry(*frame.base);
    prefix = cache_.find(*frame.base);
    prefix_size = base.size;
    if (!prefix) {
      std::shared_ptr<char[]> decoded(new char[base.size]);
      if (!decode(decoder, base, decoded.get(), depth + 1)) return false;
      prefix = std::move(decoded);
      cache_.keep(*frame.base, prefix, base.size);
    }
  }
  frames_decoded_.fetch_add(1, std::memory_order_relaxed);
  // ZSTD_DCtx_refPrefix would allocate, and pick a slower decoder that expects cache misses.
  return ZSTD_decompress_usingDict(decoder, out, frame.size, frame.stored.data(),
                                   frame.stored.size(), prefix.get(), prefix_size) == frame.size;
}

// The writer puts a base's first user right after it.
bool ZstdFrameReader::is_base(uint64_t frame) const {
  return frame + 1 < size() && frames_[frame + 1][Frames::base_distance] == 1;
}

void ZstdFrameReader::read_into(uint64_t frame, char* out) const {
  const FrameEntry wanted = entry(frame);
  const auto check = [&](bool is_whole) {
    if (is_whole && checksum({out, wanted.size}) == wanted.checksum) return;
    std::fill_n(out, wanted.size, 0);
    index_->damaged("the object in frame " + std::to_string(frame) + " fails its checksum");
  };
  const bool has_users = is_base(frame);
  if (const BaseCache::Data cached = has_users ? cache_.find(frame) : nullptr) {
    std::copy_n(cached.get(), wanted.size, out);
    check(true);
    return;
  }
  Decoder decoder = take_decoder();
  check(decode(decoder.get(), wanted, out, 0));
  if (has_users) cache_.keep_copy(frame, {out, wanted.size});
  const auto lock = lock_state();
  idle_decoders_.push_back(std::move(decoder));
}

void ZstdFrameReader::verify_stored_bytes() const {
  uint64_t sum = 0;
  uint64_t covered = 0;
  for (uint64_t frame = 0; frame < size(); ++frame) {
    const Bytes stored = entry(frame).stored;
    sum = checksum(stored, sum);
    covered += stored.size();
  }
  if (sum != stored_checksum_ || covered != stored_.size()) {
    index_->damaged("the compressed objects fail their checksum");
  }
}

}  // namespace kb::v1
