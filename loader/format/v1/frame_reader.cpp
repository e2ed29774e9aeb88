#include "loader/format/v1/frame_reader.h"

#include <lz4.h>

#include <algorithm>

#include <zstd.h>

#include "loader/format/model/limits.h"
#include "loader/format/model/zstd_frame.h"
#include "loader/format/patch/decoder.h"
#include "support/checksum.h"
#include "support/locks.h"

namespace kb::v1 {

using layout::Frames;
using layout::Models;

// The header comes before the frames, and the root grid's columns after them.
static_assert(patch::read_margin <= sizeof(layout::Header) &&
              patch::read_margin <= layout::RootModels::count * layout::grid_column_size);

namespace {

// Callers allocate an object's size, so a large claim must be one that its frame could make good.
bool can_hold(Codec codec, Bytes stored, uint64_t size) {
  constexpr uint64_t best_lz4_ratio = 255;
  if (codec == Codec::lz4) return size <= best_lz4_ratio * stored.size();
  return codec == Codec::patch || size <= ZSTD_BLOCKSIZE_MAX ||
         size <= zstd_frame_capacity(stored).value_or(0);
}

// Most frames are too short for the processor to see that they will be needed. Unless this is
// inlined, GCC takes it for a function with no effect, and drops the call.
[[gnu::always_inline]] inline void prefetch(Bytes stored) {
  constexpr size_t cache_line = 64;
  for (size_t at = 0; at < std::min(stored.size(), 16 * cache_line); at += cache_line)
    __builtin_prefetch(&stored[at]);
}

}  // namespace

// What one read needs. It is kept for the next, since new pages cost more than most frames do.
class ChainReader::Workspace {
 public:
  static constexpr size_t most_bytes = 1 << 20;  // of a base that passes through a buffer

  ZSTD_DCtx* zstd() {
    if (!zstd_) zstd_.reset(ZSTD_createDCtx());
    if (!zstd_) throw std::bad_alloc();
    return zstd_.get();
  }

  char* buffer(size_t number, size_t size) {
    auto& [bytes, capacity] = buffers_[number];
    if (size > capacity) {
      // Only the pages that are used cost anything, and growing would touch them all anew.
      const size_t roomy = std::max(2 * size, least_buffer);
      bytes = std::make_unique_for_overwrite<char[]>(roomy);
      capacity = roomy;
    }
    return bytes.get();
  }

 private:
  static constexpr size_t least_buffer = 120 << 10;  // malloc maps a larger one by itself

  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> zstd_{nullptr, ZSTD_freeDCtx};
  std::array<std::pair<std::unique_ptr<char[]>, size_t>, 2> buffers_;
};

ChainReader::ChainReader(const Index& index, const Grid::Row& root, bool has_codecs, Bytes stored,
                         uint64_t stored_checksum)
    : index_(&index),
      frames_(root.grid(layout::Root::frames, Frames::count + (has_codecs ? 1 : 0))),
      stored_(stored),
      stored_checksum_(stored_checksum) {
  if (!has_codecs) return;
  stored_models_ = root.grid(layout::RootModels::models, Models::count);
  if (stored_models_->size() > layout::max_models) index.damaged("it has too many models");
  models_ = std::vector<Lazy<patch::Model>>(stored_models_->size());
}

ChainReader::~ChainReader() = default;

FrameEntry ChainReader::entry(uint64_t frame) const {
  const Grid::Row row = frames_[frame];
  const uint64_t end = row.at_most(Frames::end, stored_.size());
  const uint64_t start = frame == 0 ? 0 : frames_[frame - 1].at_most(Frames::end, end);
  // A base always comes earlier, so there can be no cycle.
  const uint64_t distance = row.at_most(Frames::base_distance, frame);
  const Bytes stored = stored_.substr(start, end - start);
  constexpr auto first_model = static_cast<uint64_t>(Codec::patch);
  const uint64_t how =
      stored_models_ ? row.at_most(Frames::codec, first_model + models_.size() - 1) : 0;
  const auto codec = static_cast<Codec>(std::min(how, first_model));
  const uint64_t size =
      row.at_most(Frames::size, codec == Codec::zstd ? max_object_size : patch::max_size);
  if (!can_hold(codec, stored, size)) {
    index_->damaged("frame " + std::to_string(frame) + " cannot hold the size that it claims");
  }
  return {.stored = stored,
          .size = size,
          .base = distance == 0 ? std::nullopt : std::optional(frame - distance),
          .checksum = row[Frames::checksum],
          .codec = codec,
          .model = how - static_cast<uint64_t>(codec)};
}

const patch::Model& ChainReader::model(uint64_t number) const {
  return models_[number].get([&] {
    const Grid::Row row = (*stored_models_)[number];
    const uint64_t size = row[Models::size];
    auto model = patch::read_model({index_->read(row[Models::offset], size), size});
    if (!model) index_->damaged("model " + std::to_string(number) + " of its patches is malformed");
    return model;
  });
}

std::unique_ptr<ChainReader::Workspace> ChainReader::take_workspace() const {
  const auto lock = lock_state();
  if (idle_workspaces_.empty()) return std::make_unique<Workspace>();
  std::unique_ptr<Workspace> workspace = std::move(idle_workspaces_.back());
  idle_workspaces_.pop_back();
  return workspace;
}

bool ChainReader::decode(const FrameEntry& frame, Bytes base, char* out,
                         Workspace& workspace) const {
  frames_decoded_.fetch_add(1, std::memory_order_relaxed);
  if (frame.codec == Codec::zstd) {
    // ZSTD_DCtx_refPrefix would allocate, and pick a slower decoder that expects cache misses.
    return zstd_frame_capacity(frame.stored) &&
           ZSTD_decompress_usingDict(workspace.zstd(), out, frame.size, frame.stored.data(),
                                     frame.stored.size(), base.data(), base.size()) == frame.size;
  }
  if (base.size() > patch::max_size || frame.stored.size() > max_object_size) return false;
  if (frame.codec == Codec::patch)
    return patch::decode(model(frame.model), frame.stored, base, {out, frame.size});
  const auto size = static_cast<int>(frame.size);
  return LZ4_decompress_safe_usingDict(frame.stored.data(), out,
                                       static_cast<int>(frame.stored.size()), size, base.data(),
                                       static_cast<int>(base.size())) == size;
}

// Bases are not checked: damage to one that matters shows in the object that is asked for.
bool ChainReader::decode_chain(uint64_t frame, std::span<char> out, Workspace& workspace) const {
  std::array<std::pair<uint64_t, FrameEntry>, max_chain_depth + 1> links = {
      {{frame, entry(frame)}}};
  size_t depth = 0;
  BaseCache::Data held;
  Bytes base;
  while (const std::optional<uint64_t> above = links[depth].second.base) {
    if (depth == max_chain_depth) index_->damaged("an object's chain of bases is too long");
    links[depth + 1] = {*above, entry(*above)};
    held = cache_.find(*above);
    if (held) {
      base = {held.get(), links[depth + 1].second.size};
      break;
    }
    ++depth;
  }

  for (const auto& [number, link] : std::span(links).first(depth + 1)) prefetch(link.stored);

  int64_t time_since_kept = 0;
  const auto should_keep = [&](uint64_t number, const FrameEntry& link) {
    const auto size = static_cast<int64_t>(link.size);
    time_since_kept += decoding_time(link.codec, std::ssize(link.stored), size);
    if (link.size <= Workspace::most_bytes &&
        !cache_.wants(number, link.size, time_since_kept > time_to_touch(size))) {
      return false;
    }
    time_since_kept = 0;
    return true;
  };
  for (; depth > 0; --depth) {
    const auto& [number, link] = links[depth];
    const std::shared_ptr<char[]> kept(should_keep(number, link) ? new char[link.size] : nullptr);
    // Links take turns in two places, and `out` is one of them where it is large enough.
    char* const to = kept ? kept.get()
                     : depth % 2 == 0 && link.size <= out.size()
                         ? out.data()
                         : workspace.buffer(depth % 2, link.size);
    if (!decode(link, base, to, workspace)) return false;
    base = {to, link.size};
    held = kept;
    if (kept) cache_.keep(number, kept, link.size);
  }
  if (!decode(links[0].second, base, out.data(), workspace)) return false;
  if (is_base(frame) && should_keep(frame, links[0].second))
    cache_.keep_copy(frame, {out.data(), out.size()});
  return true;
}

// The writer puts a base's first user right after it.
bool ChainReader::is_base(uint64_t frame) const {
  return frame + 1 < size() && frames_[frame + 1][Frames::base_distance] == 1;
}

void ChainReader::read_into(uint64_t frame, char* out) const {
  const FrameEntry wanted = entry(frame);
  const auto check = [&](bool is_whole) {
    if (is_whole && checksum({out, wanted.size}) == wanted.checksum) return;
    std::fill_n(out, wanted.size, 0);
    index_->damaged("the object in frame " + std::to_string(frame) + " fails its checksum");
  };
  if (const BaseCache::Data cached = is_base(frame) ? cache_.find(frame) : nullptr) {
    std::copy_n(cached.get(), wanted.size, out);
    check(true);
    return;
  }
  std::unique_ptr<Workspace> workspace = take_workspace();
  check(decode_chain(frame, {out, wanted.size}, *workspace));
  const auto lock = lock_state();
  idle_workspaces_.push_back(std::move(workspace));
}

void ChainReader::verify_stored_bytes() const {
  for (uint64_t number = 0; number < models_.size(); ++number) model(number);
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
