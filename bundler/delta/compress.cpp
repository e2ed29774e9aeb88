// Stores each object as its difference from a similar one.
#include "bundler/delta/compress.h"

#include <algorithm>
#include <vector>

#include "bundler/delta/frame_encoder.h"
#include "bundler/delta/storage_plan.h"
#include "bundler/patch/encoder.h"
#include "support/host/parallel.h"

namespace bundler {
namespace {

constexpr uint64_t mebibyte = 1 << 20;
constexpr uint64_t batch_budget = 256 * mebibyte;    // objects whose frames wait to be written
constexpr uint64_t worker_budget = 2048 * mebibyte;  // all threads' objects and tables

constexpr int64_t frame_overhead = 32;  // about the least that a frame with one difference takes

// Writing a patch takes about 64 bytes for each byte of the trial's frame. So a patch is tried only
// where that frame has no more than this, and no more than half of the object's size.
constexpr int64_t largest_patch_trial = 4 * mebibyte;

unsigned threads_that_fit(std::span<const UsedObject> objects, unsigned threads) {
  uint64_t largest = 0;
  for (const UsedObject& object : objects) largest = std::max(largest, object.data.size);
  const uint64_t tables = 64 * std::min<uint64_t>(largest / 2, largest_patch_trial) + mebibyte;
  return std::clamp<uint64_t>(worker_budget / (8 * largest + tables), 1, std::max(threads, 1U));
}

class Compressor {
 public:
  Compressor(const ResidentObjects& objects, const StoragePlan& plan, const Effort& effort,
             unsigned threads, const OnProgress& progress)
      : objects_(objects),
        plan_(plan),
        effort_(effort),
        threads_(threads),
        progress_(progress),
        models_(objects.count()) {}

  std::vector<std::string> fit_models() {
    std::vector<std::string> models;
    for (const uint32_t word : {patch::amdgpu_word, patch::cubin_word}) {
      std::vector<uint32_t> members;
      patch::Corpus corpus = {.word = word};
      for (uint32_t object = 0; object < objects_.count(); ++object) {
        if (codec_of(object) != kb::Codec::patch || plan_.words[object] != word) continue;
        members.push_back(object);
        corpus.sizes.push_back(objects_.size_of(object));
        models_[object] = models.size();
      }
      if (members.empty()) continue;
      progress_("fitting a model", 0, 1);
      corpus.with_pair = [&](size_t member, const auto& use) {
        const std::optional<uint32_t> base = plan_.forest[members[member]].base;
        use({*objects_.load(members[member]), base ? *objects_.load(*base) : kb::Bytes()});
      };
      models.push_back(encoders_.emplace_back(corpus, effort_.search, threads_).model());
    }
    return models;
  }

  void encode(const std::function<void(const Frame&)>& write) const {
    const std::vector<uint32_t> order = depth_first_order(plan_.forest);
    for (std::span rest(order); !rest.empty();) {
      size_t count = 0;
      for (uint64_t total = 0; count < rest.size() && (total < batch_budget || count < threads_);) {
        total += objects_.size_of(rest[count++]);
      }
      std::vector<Stored> frames(count);
      kb::parallel_for(count, threads_, [&](size_t i) {
        progress_("compressing objects", order.size() - rest.size() + i, order.size());
        frames[i] = final_frame(rest[i]);
      });
      for (size_t i = 0; i < count; ++i) {
        write({.object = rest[i],
               .base = plan_.forest[rest[i]].base,
               .checksum = plan_.checksums[rest[i]],
               .codec = frames[i].codec,
               .model = frames[i].codec == kb::Codec::patch ? models_[rest[i]] : 0,
               .bytes = frames[i].bytes});
      }
      rest = rest.subspan(count);
    }
  }

 private:
  struct Stored {
    kb::Codec codec = kb::Codec::zstd;
    std::string bytes;
  };

  int64_t size_of(uint32_t object) const { return static_cast<int64_t>(objects_.size_of(object)); }

  kb::Codec codec_of(uint32_t object) const {
    const Placement& place = plan_.forest[object];
    if (place.base && objects_.size_of(*place.base) > patch::max_size) return kb::Codec::zstd;
    if (place.bytes > std::min(size_of(object) / 2, largest_patch_trial)) return kb::Codec::zstd;
    return place.codec;
  }

  int final_level(uint32_t object) const {
    const int64_t size = size_of(object);
    const int64_t bytes = plan_.forest[object].bytes;
    if (bytes > size - size / 64) return effort_.trial_level;  // it does not compress
    return bytes < frame_overhead + size / 128 ? effort_.near_copy_level : effort_.final_level;
  }

  // The codec was chosen from an estimate. Where that was far off, zstd takes over.
  Stored final_frame(uint32_t object) const {
    const Placement& place = plan_.forest[object];
    const auto bytes = objects_.load(object);
    const auto base = place.base ? objects_.load(*place.base) : nullptr;
    const patch::Pair pair = {*bytes, base ? *base : kb::Bytes()};
    const kb::Codec codec = codec_of(object);
    if (codec == kb::Codec::patch) {
      std::optional<std::string> frame = encoders_[models_[object]].encode(pair);
      if (frame && std::ssize(*frame) <= place.bytes) return {codec, std::move(*frame)};
    } else if (codec == kb::Codec::lz4) {
      std::string frame = encode_lz4_block(pair.object, pair.base);
      if (std::ssize(frame) <= 3 * place.bytes) return {codec, std::move(frame)};
    }
    return {kb::Codec::zstd, encode_frame(pair.object, pair.base, final_level(object))};
  }

  const ResidentObjects& objects_;
  const StoragePlan& plan_;
  Effort effort_;
  unsigned threads_;
  const OnProgress& progress_;
  std::vector<uint64_t> models_;
  std::vector<patch::Encoder> encoders_;
};

}  // namespace

std::vector<std::string> compress_objects(std::span<const UsedObject> objects,
                                          const Packing& packing,
                                          const std::function<void(const Frame&)>& write,
                                          const OnProgress& progress) {
  if (objects.empty()) return {};
  const OnProgress report = progress ? progress : [](std::string_view, uint64_t, uint64_t) {};
  const Effort effort = effort_for(packing);
  const unsigned threads = threads_that_fit(objects, packing.threads);
  ResidentObjects resident(objects);
  const StoragePlan plan = plan_storage(resident, effort, threads, report);
  Compressor compressor(resident, plan, effort, threads, report);
  std::vector<std::string> models = compressor.fit_models();
  compressor.encode(write);
  return models;
}

}  // namespace bundler
