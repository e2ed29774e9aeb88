#include "bundler/model/precedence.h"

#include <array>
#include <tuple>

namespace bundler {
namespace {

using Key = std::vector<KeyCell>;
constexpr std::monostate blank;

// A row that both tables hold.
struct Rival {
  const Key* key;
  uint32_t blanks;
  std::array<uint64_t, 2> ranks;
};

// The best rival in the first table, and in the second.
struct Winners {
  std::array<const Rival*, 2> best{};

  void offer(size_t side, const Rival& rival) {
    const auto standing = [&](const Rival& r) { return std::tie(r.ranks[side], r.blanks, *r.key); };
    if (best[side] == nullptr || standing(rival) < standing(*best[side])) best[side] = &rival;
  }
};

uint32_t blanks_of(const Key& key) {
  uint32_t blanks = 0;
  for (size_t i = 0; i < key.size(); ++i) {
    if (std::holds_alternative<std::monostate>(key[i])) blanks |= 1U << i;
  }
  return blanks;
}

Key with_cells(Key key, uint32_t columns, const KeyCell& cell) {
  for (size_t i = 0; i < key.size(); ++i) {
    if ((columns >> i & 1) != 0) key[i] = cell;
  }
  return key;
}

std::vector<Rival> common_rows(const std::vector<Row>& first, const std::vector<Row>& second) {
  std::map<Key, uint64_t> ranks;
  for (const Row& row : second) ranks.emplace(row.key, row.rank);
  std::vector<Rival> rivals;
  for (const Row& row : first) {
    const auto other = ranks.find(row.key);
    if (other == ranks.end()) continue;
    rivals.push_back({&row.key, blanks_of(row.key), {row.rank, other->second}});
  }
  return rivals;
}

}  // namespace

std::vector<RankConflict> find_rank_conflicts(const kb::Schema& schema,
                                              const std::vector<Row>& first,
                                              const std::vector<Row>& second) {
  const std::vector<Rival> rivals = common_rows(first, second);
  std::set<uint32_t> patterns;
  for (const Rival& rival : rivals) patterns.insert(rival.blanks);
  std::set<uint32_t> ignored_sets;
  for (const kb::Step& step : schema.steps) ignored_sets.insert(step.ignored);

  std::vector<RankConflict> conflicts;
  for (const uint32_t ignored : ignored_sets) {
    std::map<Key, Winners> groups;
    for (const Rival& rival : rivals) {
      Winners& group = groups[with_cells(*rival.key, ignored, blank)];
      for (const size_t side : {0, 1}) group.offer(side, rival);
    }
    for (auto [tried, winners] : groups) {
      for (const uint32_t blanks : patterns) {
        const auto wider = groups.find(with_cells(tried, blanks, blank));
        if (wider == groups.end()) continue;
        for (const size_t side : {0, 1}) winners.offer(side, *wider->second.best[side]);
      }
      if (winners.best[0] == winners.best[1]) continue;
      conflicts.push_back({describe_key(schema, with_cells(tried, ignored, "*")),
                           describe_key(schema, *winners.best[0]->key),
                           describe_key(schema, *winners.best[1]->key)});
    }
  }
  return conflicts;
}

}  // namespace bundler
