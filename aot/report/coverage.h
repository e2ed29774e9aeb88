// Ops against targets: what each table holds and lacks, as the loader's own lookups find it.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "loader/lookup/bundle.h"
#include "support/host/diagnostics.h"

namespace aot {

// Rows that differ only in the rounded column, and the buckets of it in which a lookup misses.
struct Gap {
  kb::ShownKey family;  // without the rounded column
  std::vector<int64_t> buckets;
};

struct Bucket {
  size_t families = 0;
  size_t covered = 0;
};

struct TableCoverage {
  size_t rows = 0;
  size_t kernels = 0;
  size_t external_kernels = 0;
  std::optional<uint64_t> bytes = 0;  // of its objects, unpacked; unknown before they are compiled
  bool has_default = false;
  size_t tuned_only_elsewhere = 0;  // keys that other targets have a row for, and that miss here
  std::vector<Gap> gaps;
  std::map<int64_t, Bucket> buckets;
};

struct CoveredShape {
  std::string place;
  kb::ShownKey key;
  std::vector<kb_match> matches;  // one for each target
  // With `reads_targets`: what its line names, and if that is a whole target, the match there.
  kb::Target target;
  kb_match own_match = KB_MATCH_NONE;
};

struct OpCoverage {
  std::string name;
  kb::Schema schema;
  std::string rounded_column;
  kb::Schema family_schema;           // without that column
  std::vector<TableCoverage> tables;  // one for each target
  std::vector<CoveredShape> shapes;

  size_t count_shapes(size_t target, kb_match match) const;
};

struct Coverage {
  std::string project;
  std::vector<kb::Target> targets;
  std::vector<OpCoverage> ops;
  bool reads_targets = false;  // from the gfx and cu_num of shapes
};

// What a shape can come to, since coverage never borrows.
inline constexpr std::array shape_outcomes = {KB_MATCH_EXACT, KB_MATCH_ROUNDED, KB_MATCH_DEFAULT,
                                              KB_MATCH_NONE};

using ObjectSize =
    std::function<std::optional<uint64_t>(const kb::Target& target, const std::string& object)>;

Coverage measure_coverage(kb::Bundle& bundle, const std::vector<std::string>& ops,
                          const std::vector<kb::Target>& targets, const ObjectSize& size_of);

// Looks up each line of a CSV of shapes, in every op whose key columns it has.
void add_shapes(Coverage& coverage, kb::Bundle& bundle, const std::string& path,
                kb::Diagnostics& diagnostics);

}  // namespace aot
