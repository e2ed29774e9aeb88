// Chooses a base for each object.
//
// The cheapest forest of bounded depth is NP-hard to find, and greedy choices use up the depth on
// small savings. So the search is over levels instead: every object has one, and takes its best
// base among the objects of lower levels. Any assignment of levels is then a valid forest, and
// moving one object affects only its neighbours, which suits simulated annealing. The arithmetic is
// all in integers and the random numbers are the standard's, so every machine finds the same
// forest.
#include "bundler/delta/forest.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <random>

namespace bundler {
namespace {

class LevelSearch {
 public:
  // NOLINTNEXTLINE(bugprone-random-generator-seed): the search must repeat
  LevelSearch(std::span<const StorageOptions> objects, std::span<const Placement> start,
              unsigned max_level)
      : objects_(objects),
        users_(objects.size()),
        levels_(objects.size()),
        own_bytes_(max_level + 1),
        savings_(max_level + 1) {
    for (uint32_t object = 0; object < objects.size(); ++object) {
      levels_[object] = start[object].level;
      for (const Delta& delta : objects[object].deltas) {
        users_[delta.base].push_back({object, delta.bytes});
      }
    }
  }

  std::vector<unsigned> anneal() && {
    int64_t total = 0;
    for (const StorageOptions& object : objects_) total += object.bytes_alone;
    const int64_t hottest = total / std::ssize(objects_) / 8 + 1;
    for (int64_t noise = hottest; noise > 0; noise = noise * 15 / 16) {
      for (uint32_t object = 0; object < objects_.size(); ++object) move(object, noise);
    }
    return std::move(levels_);
  }

 private:
  struct User {
    uint32_t object;
    int64_t bytes;
  };

  int64_t bytes_without(uint32_t object, uint32_t base) const {
    for (const Delta& delta : objects_[object].deltas) {
      if (levels_[delta.base] < levels_[object] && delta.base != base) return delta.bytes;
    }
    return objects_[object].bytes_alone;
  }

  // A higher level gives the object more bases to choose from, and a lower one lets more objects
  // use it. Takes the level with the best balance, misjudging each by up to `noise` bytes.
  void move(uint32_t object, int64_t noise) {
    std::ranges::fill(own_bytes_, objects_[object].bytes_alone);
    size_t settled = own_bytes_.size();
    for (const Delta& delta : objects_[object].deltas) {
      while (settled > levels_[delta.base] + 1) own_bytes_[--settled] = delta.bytes;
    }
    std::ranges::fill(savings_, 0);
    for (const User& user : users_[object]) {
      const int64_t saving = bytes_without(user.object, object) - user.bytes;
      savings_[levels_[user.object]] += std::max<int64_t>(saving, 0);
    }

    int64_t saved_above = 0;
    int64_t least = std::numeric_limits<int64_t>::max();
    for (size_t level = own_bytes_.size(); level-- > 0;) {
      const int64_t error = static_cast<int64_t>(random_()) * noise >> 31;
      const int64_t bytes = own_bytes_[level] - saved_above + error;
      if (bytes < least) levels_[object] = level;
      least = std::min(least, bytes);
      saved_above += savings_[level];
    }
  }

  std::span<const StorageOptions> objects_;
  std::vector<std::vector<User>> users_;  // for each object, those that could have it as their base
  std::vector<unsigned> levels_;
  std::vector<int64_t> own_bytes_;  // by level: the moving object's frame, were it there
  std::vector<int64_t> savings_;    // by level: what it saves the objects that are there
  std::minstd_rand random_;
};

// zstd takes about as long over one byte of a frame as over copying 16 bytes of a match.
int64_t decode_cost(int64_t size, int64_t frame_bytes) { return frame_bytes + size / 16; }

}  // namespace

void improve_forest(std::span<const StorageOptions> objects, ChainLimits limits,
                    std::span<Placement> forest) {
  if (objects.empty()) return;
  const std::vector<unsigned> levels = LevelSearch(objects, forest, limits.depth).anneal();
  std::vector<uint32_t> by_level(objects.size());
  std::iota(by_level.begin(), by_level.end(), 0);
  std::ranges::sort(by_level, {}, [&](uint32_t object) { return levels[object]; });

  std::vector<int64_t> chain_costs(objects.size());
  std::vector<int64_t> chain_sizes(objects.size());
  for (const uint32_t object : by_level) {
    const StorageOptions& choices = objects[object];
    const int64_t cost_alone = decode_cost(choices.size, choices.bytes_alone);
    forest[object] = {.level = levels[object], .bytes = choices.bytes_alone};
    chain_costs[object] = cost_alone;
    chain_sizes[object] = choices.size;
    for (const auto [base, bytes] : choices.deltas) {
      if (levels[base] >= levels[object]) continue;
      const int64_t cost = chain_costs[base] + decode_cost(choices.size, bytes);
      if (cost > limits.slowdown * cost_alone) continue;
      if (!limits.repays(chain_sizes[base], choices.bytes_alone - bytes)) continue;
      forest[object] = {.base = base, .level = levels[object], .bytes = bytes};
      chain_costs[object] = cost;
      chain_sizes[object] += chain_sizes[base];
      break;
    }
  }
}

std::vector<uint32_t> depth_first_order(std::span<const Placement> forest) {
  std::vector<std::vector<uint32_t>> children(forest.size());
  std::vector<uint32_t> pending;
  for (uint32_t object = forest.size(); object-- > 0;) {
    (forest[object].base ? children[*forest[object].base] : pending).push_back(object);
  }
  std::vector<uint32_t> order;
  while (!pending.empty()) {
    order.push_back(pending.back());
    pending.pop_back();
    pending.insert(pending.end(), children[order.back()].begin(), children[order.back()].end());
  }
  return order;
}

}  // namespace bundler
