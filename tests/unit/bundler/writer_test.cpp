// What cannot be reached through files: the largest limits, and progress in a short run.
#include "bundler/write/writer.h"

#include <doctest/doctest.h>

#include "support/error.h"

namespace {

TEST_CASE("a bundle may have 4,194,304 objects") {
  bundler::Contents contents;
  contents.objects.resize(4'194'305);
  CHECK_THROWS_WITH_AS(bundler::fingerprint(contents),
                       "4194305 objects are more than a bundle's limit of 4194304", kb::Error);
}

TEST_CASE("a table may have 16,777,216 rows") {
  bundler::Contents contents;
  bundler::Op& op = contents.ops["gemm"];
  op.schema.key = {{"M"}};
  std::vector<bundler::Row>& rows = op.tables[{"gfx942", 304}].rows;
  rows.resize(16'777'217);
  for (int64_t m = 0; bundler::Row& row : rows) row.key = {m++};
  CHECK_THROWS_WITH_AS(bundler::fingerprint(contents),
                       doctest::Contains("16777217 rows for gfx942:304, and the limit is 16777216"),
                       kb::Error);
}

TEST_CASE("each step of compressing says how far it is") {
  const std::string text(4096, 'a');
  const std::vector<bundler::UsedObject> objects = {{kb::Blob::in_memory(text + "b")},
                                                    {kb::Blob::in_memory(text + "c")}};
  std::vector<std::string> steps;
  bundler::compress_objects(
      objects, {bundler::Compression::fast}, [](const bundler::Frame&) {},
      [&](std::string_view step, uint64_t done, uint64_t total) {
        CHECK(done < total);
        if (steps.empty() || steps.back() != step) steps.emplace_back(step);
      });
  CHECK(steps ==
        std::vector<std::string>{"reading objects", "comparing objects", "compressing objects"});
}

}  // namespace
