// Row precedence on seeded random tables, against the manual's rules written as a sort.
#include "tuning/tables/selection.h"

#include <cmath>
#include <random>
#include <tuple>

#include <doctest/doctest.h>

namespace {

using tuning::Row;
using tuning::Rules;
using tuning::SelectedRow;
using tuning::Tables;

constexpr unsigned seeds = 200;

const std::vector<kb::Target> gpus = {{"gfx942", 304}, {"gfx942", 80},   {"gfx942", 228},
                                      {"gfx950", 256}, {"gfx1250", 256}, {"sm_90a", 132}};

// Few keys, targets and times, so that rows often collide and tie.
struct Sample {
  Rules rules;
  Tables tables;

  explicit Sample(unsigned seed) {
    const std::vector<kb::Target> targets = {{},
                                             {"gfx942", 0},
                                             {"gfx942", 304},
                                             {"gfx942", 80},
                                             {"gfx950", 0},
                                             {"gfx950", 256},
                                             {"sm_90", 132}};
    const std::vector<double> times = {1, 2, 3, INFINITY};
    std::mt19937 random(seed);
    rules.shares_counts = random() % 2 == 0;
    rules.blank_matches_any = random() % 3 == 0;
    tables.schema.key = {{"M"}};
    if (random() % 2 == 0) tables.schema.steps.push_back({.ignored = 1});
    for (int64_t m = 0; m < 5; ++m) tables.keys.push_back({m});
    for (uint32_t file = 0, layer = 0; file < 3; ++file, layer += random() % 2) {
      tables.files.push_back({.name = std::to_string(file), .layer = layer});
      for (uint32_t line = 1, lines = random() % 12; line <= lines; ++line) {
        tables.rows.push_back({.target = targets[random() % targets.size()],
                               .key = static_cast<uint32_t>(random() % tables.keys.size()),
                               .file = file,
                               .line = line,
                               .time = times[random() % times.size()]});
      }
    }
  }

  static bool is_for_another_count(const Row& row, const kb::Target& gpu) {
    return row.target.cu_count != 0 && row.target.cu_count != gpu.cu_count;
  }

  bool serves(const Row& row, const kb::Target& gpu) const {
    return gpu.arch.starts_with(row.target.arch) &&
           (rules.shares_counts || !is_for_another_count(row, gpu));
  }

  // Rows that fit come before borrowed ones, overlays before the rest, and then the specific.
  auto standing(const Row& row, const kb::Target& gpu) const {
    return std::tuple(is_for_another_count(row, gpu),
                      -static_cast<int>(tables.files[row.file].layer), row.target.arch.empty(),
                      row.target.cu_count == 0);
  }

  const Row* winner(uint32_t key, const kb::Target& gpu) const {
    std::vector<const Row*> rivals;
    for (const Row& row : tables.rows) {
      if (row.key == key && serves(row, gpu)) rivals.push_back(&row);
    }
    std::ranges::sort(rivals, {}, [&](const Row* row) {
      return std::tuple(standing(*row, gpu), row->time, row->file, row->line);
    });
    return rivals.empty() ? nullptr : rivals.front();
  }
};

template <typename Check>
void for_each_sample(Check check) {
  for (unsigned seed = 0; seed < seeds; ++seed) {
    const Sample sample(seed);
    for (const kb::Target& gpu : gpus) {
      INFO("seed ", seed, " on ", gpu.str());
      check(sample, gpu);
    }
  }
}

TEST_CASE("each key gets the row that the plain rules choose, in the order of the files") {
  for_each_sample([](const Sample& sample, const kb::Target& gpu) {
    std::vector<const Row*> expected;
    for (const Row& row : sample.tables.rows) {
      if (sample.winner(row.key, gpu) == &row) expected.push_back(&row);
    }
    std::vector<const Row*> selected;
    for (const SelectedRow& entry : select_rows(sample.tables, sample.rules, gpu, nullptr)) {
      selected.push_back(entry.row);
    }
    REQUIRE(selected == expected);
  });
}

TEST_CASE("ranks order the rows that one try can confuse, and are 0 where it cannot") {
  for_each_sample([](const Sample& sample, const kb::Target& gpu) {
    const bool by_time = sample.rules.blank_matches_any;
    const bool may_confuse = by_time || sample.tables.schema.steps.back().ignored != 0;
    const auto order = [&](const Row& row) {
      return std::tuple(sample.standing(row, gpu), by_time ? row.time : 0, row.file, row.line);
    };
    const auto selected = select_rows(sample.tables, sample.rules, gpu, nullptr);
    for (const SelectedRow& a : selected) {
      if (!may_confuse) REQUIRE(a.rank == 0);
      for (const SelectedRow& b : selected) {
        if (may_confuse) REQUIRE((a.rank < b.rank) == (order(*a.row) < order(*b.row)));
      }
    }
  });
}

TEST_CASE("a row is called a duplicate only if it loses to one of its own target and layer") {
  size_t duplicates = 0;
  for_each_sample([&](const Sample& sample, const kb::Target& gpu) {
    std::set<std::string> expected;
    for (const Row& row : sample.tables.rows) {
      const Row* const winner = sample.winner(row.key, gpu);
      if (winner != nullptr && winner != &row && winner->target == row.target &&
          sample.tables.files[winner->file].layer == sample.tables.files[row.file].layer) {
        expected.insert(sample.tables.place(row));
      }
    }
    std::set<std::string> reported;
    kb::Diagnostics diagnostics(
        [&](kb::Severity, const kb::Error& message) { reported.emplace(message.place()); });
    select_rows(sample.tables, sample.rules, gpu, &diagnostics);
    REQUIRE(reported == expected);
    duplicates += reported.size();
  });
  CHECK(duplicates > seeds);
}

}  // namespace
