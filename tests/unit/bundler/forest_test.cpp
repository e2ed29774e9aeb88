#include "bundler/delta/forest.h"

#include <algorithm>
#include <numeric>
#include <random>

#include <doctest/doctest.h>

#include "bundler/delta/read_time.h"

namespace {

using bundler::ChainLimits;
using bundler::Delta;
using bundler::Placement;
using bundler::StorageOptions;
using Objects = std::vector<StorageOptions>;
using Forest = std::vector<Placement>;

constexpr unsigned seeds = 40;

Objects random_objects(std::mt19937& random) {
  Objects objects(1 + random() % 40);
  for (uint32_t number = 0; StorageOptions& object : objects) {
    object.size = static_cast<int64_t>(1000 + random() % 100'000);
    object.bytes_alone = object.size / static_cast<int64_t>(1 + random() % 8);
    for (uint32_t base = 0; base < objects.size(); ++base) {
      if (base == number || random() % 4 != 0) continue;
      object.deltas.push_back({base, static_cast<int64_t>(random()) % object.bytes_alone});
    }
    std::ranges::stable_sort(object.deltas, {}, &Delta::bytes);
    ++number;
  }
  return objects;
}

Forest forest_of(const Objects& objects, ChainLimits limits) {
  Forest forest(objects.size());
  bundler::improve_forest(objects, limits, forest);
  return forest;
}

int64_t total_bytes(const Forest& forest) {
  return std::transform_reduce(forest.begin(), forest.end(), int64_t{0}, std::plus(),
                               [](const Placement& placement) { return placement.bytes; });
}

bool is_offered(const StorageOptions& object, const Placement& placement) {
  if (!placement.base) return placement.bytes == object.bytes_alone;
  return std::ranges::any_of(object.deltas, [&](const Delta& delta) {
    return delta.base == placement.base && delta.bytes == placement.bytes;
  });
}

TEST_CASE("every chain is made of offered deltas, and is within the limits") {
  for (unsigned seed = 0; seed < seeds; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const Objects objects = random_objects(random);
    const ChainLimits limits = {.depth = seed % 6, .slowdown = 1 + seed % 7};
    const Forest forest = forest_of(objects, limits);
    for (uint32_t object = 0; object < objects.size(); ++object) {
      CHECK(is_offered(objects[object], forest[object]));
      unsigned depth = 0;
      int64_t cost = 0;
      for (std::optional<uint32_t> link = object; link; link = forest[*link].base) {
        REQUIRE(depth++ <= limits.depth);
        cost += forest[*link].bytes + objects[*link].size / 16;
      }
      CHECK(cost <= limits.slowdown * (objects[object].bytes_alone + objects[object].size / 16));
    }
  }
}

TEST_CASE("a chain is no longer than its saving repays") {
  for (unsigned seed = 0; seed < seeds; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const Objects objects = random_objects(random);
    const ChainLimits limits = {.depth = 8, .slowdown = 100, .decoded_per_saved = 1 + seed % 20};
    const Forest forest = forest_of(objects, limits);
    for (uint32_t object = 0; object < objects.size(); ++object) {
      int64_t decoded = 0;
      for (auto base = forest[object].base; base; base = forest[*base].base) {
        decoded += objects[*base].size;
      }
      CHECK(decoded <=
            limits.decoded_per_saved * (objects[object].bytes_alone - forest[object].bytes));
    }
  }
}

TEST_CASE("the same objects give the same forest") {
  for (unsigned seed = 0; seed < seeds; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const Objects objects = random_objects(random);
    const ChainLimits limits = {.depth = 4, .slowdown = 8};
    CHECK(std::ranges::equal(forest_of(objects, limits), forest_of(objects, limits), {},
                             &Placement::base, &Placement::base));
  }
}

TEST_CASE("each family of near copies has one root") {
  for (uint32_t members = 2; members < 12; ++members) {
    CAPTURE(members);
    constexpr uint32_t families = 3;
    Objects objects(families * members, {.size = 40'000, .bytes_alone = 10'000});
    for (uint32_t object = 0; object < objects.size(); ++object) {
      for (uint32_t base = object % families; base < objects.size(); base += families) {
        if (base != object) objects[object].deltas.push_back({base, 50});
      }
    }
    CHECK(total_bytes(forest_of(objects, {.depth = 16, .slowdown = 24})) ==
          families * (10'000 + (members - 1) * 50));
  }
}

unsigned depth_of(const Forest& forest, uint32_t object) {
  unsigned depth = 0;
  for (auto base = forest[object].base; base && depth <= forest.size(); base = forest[*base].base)
    ++depth;
  return depth;
}

TEST_CASE("shortened chains are made of offered deltas, and keep to the depth") {
  for (unsigned seed = 0; seed < seeds; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    Objects objects = random_objects(random);
    for (StorageOptions& object : objects) object.takes_any_codec = random() % 2 == 0;
    const ChainLimits limits = {.depth = seed % 6, .slowdown = 20};
    Forest forest = forest_of(objects, limits);
    bundler::shorten_chains(objects, limits, 1 + 20 * seed, forest);
    for (uint32_t object = 0; object < objects.size(); ++object) {
      CHECK(is_offered(objects[object], forest[object]));
      CHECK(depth_of(forest, object) <= limits.depth);
      CHECK((objects[object].takes_any_codec || forest[object].codec == kb::Codec::zstd));
    }
  }
}

TEST_CASE("the object that tables use most gets a short chain") {
  constexpr uint32_t count = 16;
  Objects objects(count, {.size = 40'000, .bytes_alone = 20'000});
  Forest line(count, {.bytes = 20'000});
  for (uint32_t object = 1; object < count; ++object) {
    objects[object].deltas = {{object - 1, 2000}, {0, 4000}};
    line[object] = {.base = object - 1, .bytes = 2000};
  }
  const auto depth_of_last = [&](int64_t uses) {
    objects.back().uses = uses;
    Forest forest = line;
    bundler::shorten_chains(objects, {.depth = 16}, 100, forest);
    return depth_of(forest, count - 1);
  };
  CHECK(depth_of_last(0) > 1);
  CHECK(depth_of_last(1000) == 1);
}

TEST_CASE("the order has each object once, straight after its base or the base's descendants") {
  for (unsigned seed = 0; seed < seeds; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const Forest forest = forest_of(random_objects(random), {.depth = 5, .slowdown = 20});
    const std::vector<uint32_t> order = bundler::depth_first_order(forest);
    std::vector<uint32_t> all(forest.size());
    std::iota(all.begin(), all.end(), 0);
    REQUIRE(std::ranges::is_permutation(order, all));

    std::vector<uint32_t> chain;
    for (const uint32_t object : order) {
      while (!chain.empty() && chain.back() != forest[object].base) chain.pop_back();
      CHECK(chain.empty() == !forest[object].base);
      chain.push_back(object);
    }
  }
}

}  // namespace
