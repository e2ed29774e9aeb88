// Stores each object as its difference from a similar one.
//
// Sketches suggest bases, a quick trial compression prices each suggestion, and a forest is chosen
// from the prices. An object's closest relatives are all in its own family, so that first forest
// has a root for each family. Later rounds look only nearer the roots, which joins the families up.
#include "bundler/delta/compress.h"

#include <algorithm>
#include <memory>
#include <vector>

#include "bundler/delta/forest.h"
#include "bundler/delta/frame_encoder.h"
#include "bundler/delta/similarity.h"
#include "support/checksum.h"
#include "support/host/parallel.h"

namespace bundler {
namespace {

constexpr uint64_t mebibyte = 1 << 20;
constexpr uint64_t resident_budget = 256 * mebibyte;  // objects kept between passes
constexpr uint64_t batch_budget = 256 * mebibyte;     // objects whose frames wait to be written
constexpr uint64_t worker_budget = 2048 * mebibyte;   // all threads' objects and zstd tables

constexpr int64_t frame_overhead = 32;  // about the least that a frame with one difference takes

// On PyTorch's cubins, this spares most of the decoding of bases, and keeps most of their saving.
constexpr int64_t decoded_per_saved = 32;

// A decoder would take such a base for a trained dictionary. No code object starts like this.
constexpr kb::Bytes zstd_dictionary_magic = "\x37\xa4\x30\xec";

struct Effort {
  unsigned rounds;
  size_t first_candidates;  // bases tried for each object in the first round
  size_t later_candidates;
  ChainLimits limits;
  int trial_level;
  // An optimal parser costs ten times as much, and finds next to nothing more in a near copy.
  int near_copy_level;
  int final_level;
};

Effort effort_of(Compression compression) {
  switch (compression) {
    case Compression::fast:
      return {3, 3, 1, {.depth = 8, .slowdown = 8}, 1, 5, 6};
    case Compression::smallest:
      return {8, 24, 8, {.depth = 16, .slowdown = 24}, 5, 19, 19};
    default:
      return {4, 8, 4, {.depth = 16, .slowdown = 12}, 3, 9, 17};
  }
}

unsigned threads_that_fit(std::span<const kb::Blob> objects, unsigned threads) {
  const uint64_t largest = std::ranges::max(objects, {}, &kb::Blob::size).size;
  const uint64_t tables = std::min(32 * largest, 96 * mebibyte) + mebibyte;
  return std::clamp<uint64_t>(worker_budget / (4 * largest + tables), 1, std::max(threads, 1U));
}

class Compressor {
 public:
  Compressor(std::span<const kb::Blob> objects, const Effort& effort, unsigned threads,
             const OnProgress& progress)
      : objects_(objects),
        effort_(effort),
        threads_(threads),
        progress_(progress),
        resident_(objects.size()),
        sketches_(objects.size()),
        checksums_(objects.size()),
        choices_(objects.size()),
        tried_(objects.size()),
        forest_(objects.size()) {}

  void survey() {
    size_t resident_count = 0;
    for (uint64_t total = 0; resident_count < objects_.size(); ++resident_count) {
      total += objects_[resident_count].size;
      if (total > resident_budget) break;
    }
    kb::parallel_for(objects_.size(), threads_, [&](size_t object) {
      report("reading objects", object, objects_.size());
      const Loaded bytes = load(object);
      sketches_[object] = sketch_of(*bytes);
      checksums_[object] = kb::checksum(*bytes);
      choices_[object] = {.size = std::ssize(*bytes), .bytes_alone = trial(*bytes, {})};
      if (object < resident_count) resident_[object] = bytes;
    });
  }

  void choose_bases() {
    for (unsigned round = 0; round < effort_.rounds; ++round) {
      const auto candidates =
          new_candidates(round == 0 ? effort_.first_candidates : effort_.later_candidates);
      if (round > 0 && std::ranges::all_of(candidates, &std::vector<uint32_t>::empty)) break;
      kb::parallel_for(objects_.size(), threads_, [&](size_t object) {
        report("comparing objects", round * objects_.size() + object,
               effort_.rounds * objects_.size());
        price(object, candidates[object]);
      });
      improve_forest(choices_, effort_.limits, forest_);
    }
  }

  void encode(const std::function<void(const Frame&)>& write) const {
    const std::vector<uint32_t> order = depth_first_order(forest_);
    for (std::span rest(order); !rest.empty();) {
      size_t count = 0;
      for (uint64_t total = 0; count < rest.size() && (total < batch_budget || count < threads_);) {
        total += objects_[rest[count++]].size;
      }
      std::vector<std::string> frames(count);
      kb::parallel_for(count, threads_, [&](size_t i) {
        report("compressing objects", order.size() - rest.size() + i, order.size());
        frames[i] = final_frame(rest[i]);
      });
      for (size_t i = 0; i < count; ++i) {
        write({.object = rest[i],
               .base = forest_[rest[i]].base,
               .checksum = checksums_[rest[i]],
               .bytes = frames[i]});
      }
      rest = rest.subspan(count);
    }
  }

 private:
  using Loaded = std::shared_ptr<const std::string>;

  void report(std::string_view step, uint64_t done, uint64_t total) const {
    if (progress_) progress_(step, done, total);
  }

  Loaded load(size_t object) const {
    if (resident_[object]) return resident_[object];
    return std::make_shared<const std::string>(objects_[object].read());
  }

  int64_t trial(kb::Bytes bytes, kb::Bytes base) const {
    return std::ssize(encode_frame(bytes, base, effort_.trial_level));
  }

  // Each pair is tried both ways round, so that the search is free to root a tree anywhere.
  std::vector<std::vector<uint32_t>> new_candidates(size_t count) {
    std::vector<unsigned> levels(forest_.size());
    std::ranges::transform(forest_, levels.begin(), &Placement::level);
    const auto similar = find_similar(sketches_, levels, count, threads_);
    std::vector<std::vector<uint32_t>> candidates(objects_.size());
    for (uint32_t object = 0; object < objects_.size(); ++object) {
      for (const uint32_t other : similar[object]) {
        if (std::ranges::count(tried_[object], other) != 0) continue;
        for (const auto& [user, base] : {std::pair(object, other), std::pair(other, object)}) {
          tried_[user].push_back(base);
          candidates[user].push_back(base);
        }
      }
    }
    return candidates;
  }

  void price(size_t object, std::span<const uint32_t> bases) {
    if (bases.empty()) return;
    StorageOptions& choices = choices_[object];
    const Loaded bytes = load(object);
    for (const uint32_t base : bases) {
      const Loaded prefix = load(base);
      if (prefix->starts_with(zstd_dictionary_magic)) continue;
      const int64_t size = trial(*bytes, *prefix);
      // A base that saves less than this is not worth decoding.
      if (size < choices.bytes_alone - choices.bytes_alone / 16 &&
          effort_.limits.repays(std::ssize(*prefix), choices.bytes_alone - size)) {
        choices.deltas.push_back({base, size});
      }
    }
    std::ranges::stable_sort(choices.deltas, {}, &Delta::bytes);
  }

  int final_level(uint32_t object) const {
    const int64_t size = choices_[object].size;
    const int64_t bytes = forest_[object].bytes;
    if (bytes > size - size / 64) return effort_.trial_level;  // it does not compress
    return bytes < frame_overhead + size / 128 ? effort_.near_copy_level : effort_.final_level;
  }

  std::string final_frame(uint32_t object) const {
    const std::optional<uint32_t> base = forest_[object].base;
    return encode_frame(*load(object), base ? *load(*base) : kb::Bytes(), final_level(object));
  }

  std::span<const kb::Blob> objects_;
  Effort effort_;
  unsigned threads_;
  const OnProgress& progress_;
  std::vector<Loaded> resident_;
  std::vector<Sketch> sketches_;
  std::vector<uint64_t> checksums_;
  std::vector<StorageOptions> choices_;
  std::vector<std::vector<uint32_t>> tried_;
  std::vector<Placement> forest_;
};

}  // namespace

void compress_objects(std::span<const kb::Blob> objects, Compression compression, Reading reading,
                      unsigned threads, const std::function<void(const Frame&)>& write,
                      const OnProgress& progress) {
  if (objects.empty()) return;
  Effort effort = effort_of(compression);
  if (reading == Reading::one_at_a_time && compression != Compression::smallest) {
    effort.limits.decoded_per_saved = decoded_per_saved;
  }
  Compressor compressor(objects, effort, threads_that_fit(objects, threads), progress);
  compressor.survey();
  compressor.choose_bases();
  compressor.encode(write);
}

}  // namespace bundler
