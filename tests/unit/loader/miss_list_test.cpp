#include "loader/lookup/miss_list.h"

#include <doctest/doctest.h>

namespace {

std::string recorded(kb::ColumnType type, const std::string& cell, const char* column = "key") {
  const kb::Schema schema = {.key = {{column, type}}};
  kb::MissList misses(schema);
  misses.add({cell});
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

}  // namespace
