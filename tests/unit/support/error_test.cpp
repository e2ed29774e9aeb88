#include "support/error.h"

#include <doctest/doctest.h>

namespace {

TEST_CASE("printable text keeps every letter, and no control character") {
  const std::string letters = "caf\xc3\xa9 \xe2\x82\xac \xf0\x9f\x98\x80";
  CHECK(kb::printable(letters) == letters);
  CHECK(kb::printable("a\n\x1b[2J\x7f") == R"(a\x0a\x1b[2J\x7f)");
  CHECK(kb::printable("\xc2\x9b") == R"(\xc2\x9b)");
}

TEST_CASE("a byte that is not UTF-8 is escaped only if a terminal may obey it") {
  CHECK(kb::printable("caf\xe9") == "caf\xe9");
  CHECK(kb::printable("\x9b") == R"(\x9b)");
  CHECK(kb::printable("\xc0\x8a") == "\xc0\\x8a");
}

TEST_CASE("a long quotation is cut between letters") {
  const std::string start = std::string(199, 'a') + "\xc3\xa9";
  CHECK(kb::quote(start) == "'" + start + "'");
  CHECK(kb::quote(start + "b") == "'" + start + "...'");
}

TEST_CASE("an error's place is printable") {
  const kb::Error error("a\nb.csv", "why");
  CHECK(error.place() == R"(a\x0ab.csv)");
  CHECK(error.cause() == "why");
}

}  // namespace
