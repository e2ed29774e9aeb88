#include "loader/lookup/miss_list.h"

#include <doctest/doctest.h>

namespace {

std::string recorded(kb::ColumnType type, const std::string& cell, const char* column = "key") {
  const kb::Schema schema = {.key = {{column, type}}};
  kb::MissList misses(schema);
  misses.add({cell}, {"gfx942", 304});
  return misses.csv();
}

TEST_CASE("a miss is left out if a spreadsheet would run it, or a table could not hold it") {
  for (const char* cell : {"=cmd()", "+cmd()", "-1+cmd()", "@SUM(1)", " =1", "\t=1", "\"=1", "a;=1",
                           "a; \"@b", "", "a ", "a\nb", "\x1b[2J", "\xc2\x9b", "caf\xe9"}) {
    CHECK(recorded(kb::ColumnType::text, cell) == "key\n");
  }
  CHECK(recorded(kb::ColumnType::text, std::string(kb::max_name_size + 1, 'a')) == "key\n");
  CHECK(recorded(kb::ColumnType::boolean, "7") == "key\n");
}

TEST_CASE("any other miss is recorded as it was asked") {
  for (const std::string cell : {"torch.int8", "a=b", "-1", "-0.5", "-", "caf\xc3\xa9"}) {
    CHECK(recorded(kb::ColumnType::text, cell) == "key\n" + cell + "\n");
  }
  CHECK(recorded(kb::ColumnType::text, "a,\"b\"") == "key\n\"a,\"\"b\"\"\"\n");
  CHECK(recorded(kb::ColumnType::integer, "-16") == "key\n-16\n");
  CHECK(recorded(kb::ColumnType::capital_boolean, "True") == "key\nTrue\n");
}

TEST_CASE("a column's name is no formula either") {
  CHECK(recorded(kb::ColumnType::integer, "1", "=M") == " =M\n1\n");
}

TEST_CASE("misses are counted for each target, the most frequent first") {
  const kb::Schema schema = {.key = {{"Count", kb::ColumnType::integer}}};
  kb::MissList misses(schema);
  misses.add({"1"}, {"gfx942", 304});
  for (const uint32_t cu_count : {304, 80, 80}) misses.add({"2"}, {"gfx942", cu_count});
  CHECK(misses.csv() == "Count\n1\n2\n");
  CHECK(misses.csv_with_counts() ==
        "gfx,cu_num,Count,miss_count\ngfx942,80,2,2\ngfx942,304,1,1\ngfx942,304,2,1\n");
}

}  // namespace
