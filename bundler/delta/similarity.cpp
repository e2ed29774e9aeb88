// Finds similar objects without comparing all pairs.
//
// A sketch is a one-permutation MinHash: every short window of the object is hashed into a bin, and
// a bin keeps its least hash. Sorting the objects by a few bins puts those that agree on them side
// by side, so an object is compared only with its neighbours in a fixed number of such orders.
#include "bundler/delta/similarity.h"

#include <algorithm>
#include <limits>
#include <ranges>

#include <llvm/Support/Endian.h>

#include "support/host/parallel.h"

namespace bundler {
namespace {

constexpr size_t bin_count = std::tuple_size_v<Sketch>;
constexpr size_t window_size = 16;

constexpr size_t order_count = 32;
constexpr size_t bins_per_order = 4;
constexpr size_t neighbours_per_side = 2;
constexpr int least_equal_bins = 8;  // with fewer, a trial compression is a waste of time

uint64_t hash_window(const char* window) {
  using llvm::support::endian::read64le;
  uint64_t hash = read64le(window) * 0x9e3779b97f4a7c15;
  hash = (hash ^ (hash >> 29) ^ read64le(window + 8)) * 0xbf58476d1ce4e5b9;
  return (hash ^ (hash >> 32)) * 0x94d049bb133111eb;
}

int equal_bins(const Sketch& a, const Sketch& b) {
  uint16_t count = 0;
  for (size_t bin = 0; bin < bin_count; ++bin) count += a[bin] == b[bin] ? 1 : 0;
  return count;
}

std::vector<uint32_t> sort_by_bins(std::span<const Sketch> sketches, size_t first_bin) {
  std::vector<std::pair<uint64_t, uint32_t>> keyed;
  for (uint32_t object = 0; object < sketches.size(); ++object) {
    uint64_t key = 0;
    for (size_t i = 0; i < bins_per_order; ++i) key = key << 16 | sketches[object][first_bin + i];
    keyed.emplace_back(key, object);
  }
  std::ranges::sort(keyed);
  const auto objects = std::views::values(keyed);
  return {objects.begin(), objects.end()};
}

// Gives each object the last few before it in `order` that are of a low enough level.
void add_predecessors(std::span<const uint32_t> order, std::span<const unsigned> levels,
                      std::vector<std::vector<uint32_t>>& neighbours) {
  std::vector<std::vector<uint32_t>> up_to_level(std::ranges::max(levels) + 1);
  for (const uint32_t object : order) {
    const std::span seen(up_to_level[std::max(levels[object], 1U) - 1]);
    for (const uint32_t other : seen.last(std::min(seen.size(), neighbours_per_side))) {
      neighbours[object].push_back(other);
    }
    for (size_t level = levels[object]; level < up_to_level.size(); ++level) {
      up_to_level[level].push_back(object);
    }
  }
}

std::vector<uint32_t> closest(std::span<const Sketch> sketches, size_t object,
                              std::vector<uint32_t> others, size_t count) {
  std::ranges::sort(others);
  others.erase(std::ranges::unique(others).begin(), others.end());
  std::vector<std::pair<int, uint32_t>> ranked;
  ranked.reserve(others.size());
  for (const uint32_t other : others) {
    const int equal = equal_bins(sketches[object], sketches[other]);
    if (equal >= least_equal_bins) ranked.emplace_back(-equal, other);
  }
  std::ranges::sort(ranked);
  ranked.resize(std::min(ranked.size(), count));
  const auto objects = std::views::values(ranked);
  return {objects.begin(), objects.end()};
}

}  // namespace

Sketch sketch_of(kb::Bytes bytes) {
  std::array<uint32_t, bin_count> least{};
  least.fill(std::numeric_limits<uint32_t>::max());
  for (size_t at = 0; at + window_size <= bytes.size(); ++at) {
    const uint64_t hash = hash_window(&bytes[at]);
    uint32_t& bin = least[(hash >> 55) % bin_count];
    bin = std::min(bin, static_cast<uint32_t>(hash >> 23));
  }
  Sketch sketch{};
  std::ranges::transform(least, sketch.begin(), [](uint32_t hash) { return hash & 0xffff; });
  return sketch;
}

std::vector<std::vector<uint32_t>> find_similar(std::span<const Sketch> sketches,
                                                std::span<const unsigned> levels, size_t count,
                                                unsigned threads) {
  std::vector<std::vector<uint32_t>> similar(sketches.size());
  if (sketches.empty()) return similar;
  for (size_t i = 0; i < order_count; ++i) {
    std::vector<uint32_t> order = sort_by_bins(sketches, i * bins_per_order);
    add_predecessors(order, levels, similar);
    std::ranges::reverse(order);
    add_predecessors(order, levels, similar);
  }
  kb::parallel_for(sketches.size(), threads, [&](size_t object) {
    similar[object] = closest(sketches, object, std::move(similar[object]), count);
  });
  return similar;
}

}  // namespace bundler
