#include "support/utf8.h"

#include <doctest/doctest.h>

namespace {

TEST_CASE("UTF-8 has whole, shortest forms of characters that exist") {
  CHECK(kb::is_utf8(""));
  CHECK(kb::is_utf8("a\xc2\x80\xe2\x82\xac\xf4\x8f\xbf\xbf"));
  for (const char* text : {"\x80", "a\xe9", "\xe2\x82", "\xe2(\xac", "\xc0\x8a", "\xe0\x9f\xbf",
                           "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xff"}) {
    CHECK_FALSE(kb::is_utf8(text));
  }
}

}  // namespace
