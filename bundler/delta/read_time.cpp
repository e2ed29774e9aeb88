// A frame is decoded by every read of an object below it. So the few frames near the roots should
// be quick, and the many leaves small: the first are LZ4 blocks or zstd frames, and the others
// patches. Each object in turn takes the base and the kind of frame that is best, with its subtree
// hanging from it.
#include "bundler/delta/read_time.h"

#include <algorithm>

namespace bundler {
namespace {

using kb::Codec;
using Wide = __int128;

constexpr int sweeps = 6;
constexpr int64_t mean_weight = 32;
constexpr int64_t lz4_reach = 64 << 10;  // it cannot copy from further back

// A process that needs no zstd frame does not start zstd's decoder. This is a read's share of that.
constexpr int64_t zstd_start_time = 20'000;

struct Cost {
  int64_t bytes = 0;
  int64_t time = 0;
};

// From a trial's size, by the ratios that AITER's objects have.
Cost cost_of(const StorageOptions& object, const Placement& place) {
  const int64_t lz4_percent = place.base ? 170 : 130;
  const int64_t percent = place.codec == Codec::zstd    ? 78
                          : place.codec == Codec::patch ? 50
                                                        : lz4_percent;
  const int64_t bytes = place.bytes * percent / 100;
  const int64_t start = place.codec == Codec::zstd && object.takes_any_codec ? zstd_start_time : 0;
  return {bytes, start + kb::decoding_time(place.codec, bytes, object.size)};
}

class Shortener {
 public:
  Shortener(std::span<const StorageOptions> objects, ChainLimits limits, int64_t time_per_byte,
            std::span<Placement> forest)
      : objects_(objects),
        limits_(limits),
        byte_price_(time_per_byte * mean_weight),
        forest_(forest) {
    int64_t all_uses = 0;
    for (const StorageOptions& object : objects) all_uses += object.uses;
    // Half of the reads are taken to follow the tables, and half to fall on any object.
    for (const StorageOptions& object : objects) {
      const int64_t by_tables =
          all_uses == 0 ? mean_weight : mean_weight * std::ssize(objects) * object.uses / all_uses;
      weights_.push_back((mean_weight + by_tables) / 2);
    }
  }

  void sweep() {
    const std::vector<uint32_t> order = depth_first_order(forest_);
    readers_ = weights_;
    heights_.assign(order.size(), 0);
    for (size_t at = order.size(); at-- > 0;) {
      const uint32_t object = order[at];
      if (const std::optional<uint32_t> base = forest_[object].base) {
        readers_[*base] += readers_[object];
        heights_[*base] = std::max(heights_[*base], heights_[object] + 1);
      }
    }
    for (const uint32_t object : order) move(object);
  }

 private:
  bool allows(uint32_t object, const Placement& place) const {
    if (place.codec == Codec::zstd) return true;
    const bool is_in_reach =
        place.base ? objects_[*place.base].size < lz4_reach : objects_[object].size < 4 * lz4_reach;
    return objects_[object].takes_any_codec && (place.codec == Codec::patch || is_in_reach);
  }

  // Nothing if the chain would pass through the object itself, or be too long.
  std::optional<int64_t> time_above(uint32_t object, std::optional<uint32_t> base) const {
    int64_t time = 0;
    for (unsigned depth = heights_[object]; base; base = forest_[*base].base) {
      if (*base == object || ++depth > limits_.depth) return std::nullopt;
      time += cost_of(objects_[*base], forest_[*base]).time;
    }
    return time;
  }

  void move(uint32_t object) {
    const StorageOptions& options = objects_[object];
    Placement best = forest_[object];
    std::optional<Wide> least;
    const auto consider = [&](std::optional<uint32_t> base, int64_t bytes) {
      const std::optional<int64_t> above = time_above(object, base);
      for (const Codec codec : {Codec::zstd, Codec::lz4, Codec::patch}) {
        const Placement place = {.base = base, .bytes = bytes, .codec = codec};
        if (!above || !allows(object, place)) continue;
        const Cost cost = cost_of(options, place);
        const Wide price =
            Wide{byte_price_} * cost.bytes + Wide{readers_[object]} * (*above + cost.time);
        if (least && price >= *least) continue;
        least = price;
        best = place;
      }
    };
    consider(std::nullopt, options.bytes_alone);
    for (const auto [base, bytes] : options.deltas) consider(base, bytes);

    for (auto base = forest_[object].base; base; base = forest_[*base].base)
      readers_[*base] -= readers_[object];
    forest_[object] = best;
    unsigned height = heights_[object];
    for (auto base = best.base; base; base = forest_[*base].base) {
      readers_[*base] += readers_[object];
      heights_[*base] = std::max(heights_[*base], ++height);
    }
  }

  std::span<const StorageOptions> objects_;
  ChainLimits limits_;
  int64_t byte_price_;
  std::span<Placement> forest_;
  std::vector<int64_t> weights_;
  std::vector<int64_t> readers_;   // the weights of an object and of all below it
  std::vector<unsigned> heights_;  // no less than that of its subtree
};

}  // namespace

void shorten_chains(std::span<const StorageOptions> objects, ChainLimits limits,
                    int64_t time_per_byte, std::span<Placement> forest) {
  for (size_t object = 0; object < objects.size(); ++object)
    forest[object].codec = objects[object].takes_any_codec ? Codec::patch : Codec::zstd;
  Shortener shortener(objects, limits, time_per_byte, forest);
  for (int sweep = 0; sweep < sweeps && time_per_byte != 0; ++sweep) shortener.sweep();
}

}  // namespace bundler
