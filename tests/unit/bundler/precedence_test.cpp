#include "bundler/model/precedence.h"

#include <algorithm>
#include <array>
#include <random>

#include <doctest/doctest.h>

namespace {

using bundler::KeyCell;
using bundler::Row;
using Key = std::vector<KeyCell>;
using Rows = std::vector<Row>;
using Conflicts = std::set<std::array<std::string, 3>>;

constexpr unsigned seeds = 100;
const KeyCell blank;
const KeyCell ignored = "*";

// The second step retries without K.
const kb::Schema schema = {.key = {{"M"}, {"N"}, {"K"}}, .steps = {{}, {.ignored = 4}}};

// Few values, so that many rows fit one key. No two rows have the same rank.
Rows random_rows(std::mt19937& random) {
  std::set<Key> keys;
  for (unsigned left = random() % 25; left > 0; --left) {
    Key key(schema.key.size());
    for (KeyCell& cell : key) {
      if (const auto value = static_cast<int64_t>(random() % 3); value != 0) cell = value;
    }
    keys.insert(key);
  }
  Rows rows;
  for (const Key& key : keys) rows.push_back({key});
  std::ranges::shuffle(rows, random);
  for (uint64_t rank = 0; Row& row : rows) row.rank = rank++;
  std::ranges::shuffle(rows, random);
  return rows;
}

Conflicts conflicts_of(const Rows& first, const Rows& second) {
  Conflicts conflicts;
  for (const auto& [tried, one, other] : bundler::find_rank_conflicts(schema, first, second)) {
    CHECK(conflicts.insert({tried, one, other}).second);
  }
  return conflicts;
}

Rows shared_with(const Rows& other, Rows rows) {
  std::erase_if(rows,
                [&](const Row& row) { return std::ranges::count(other, row.key, &Row::key) == 0; });
  return rows;
}

std::string winner_by_scan(Rows rows, const Key& tried) {
  std::erase_if(rows, [&](const Row& row) {
    return !std::ranges::equal(row.key, tried, [](const KeyCell& cell, const KeyCell& wanted) {
      return cell == blank || wanted == ignored || cell == wanted;
    });
  });
  return kb::describe_key(schema, std::ranges::min(rows, {}, &Row::rank).key);
}

TEST_CASE("the conflicts are the tries that a scan of each table answers differently") {
  size_t total = 0;
  for (unsigned seed = 0; seed < seeds; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const Rows first = random_rows(random);
    const Rows second = random_rows(random);
    const std::array common = {shared_with(second, first), shared_with(first, second)};
    Conflicts expected;
    for (const Row& row : common[0]) {
      for (const Key& tried : {row.key, Key{row.key[0], row.key[1], ignored}}) {
        const std::string one = winner_by_scan(common[0], tried);
        const std::string other = winner_by_scan(common[1], tried);
        if (one != other) expected.insert({kb::describe_key(schema, tried), one, other});
      }
    }
    CHECK(conflicts_of(first, second) == expected);
    total += expected.size();
  }
  CHECK(total > seeds);
}

TEST_CASE("only the order of the ranks matters, and only among the rows that both tables hold") {
  for (unsigned seed = 0; seed < seeds; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const Rows first = random_rows(random);
    Rows second = shared_with(random_rows(random), first);
    for (Row& row : second) row.rank = 7 * row.rank + 100;
    second.push_back({.key = {int64_t{9}, blank, blank}, .rank = 0});
    std::ranges::shuffle(second, random);
    CHECK(conflicts_of(first, second).empty());
  }
}

}  // namespace
