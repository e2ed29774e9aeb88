#include "loader/gpu/target.h"

#include <doctest/doctest.h>

#include "support/error.h"

namespace {

std::optional<int> suits(const char* object, const char* device) {
  return kb::suitability(kb::parse_gpu(object).id, kb::parse_gpu(device).id);
}

TEST_CASE("a GPU's name ignores case, spaces and the order of its parts") {
  CHECK(kb::parse_gpu(" GFX942 : 304 ").str() == "gfx942:304");
  CHECK(kb::parse_gpu("gfx942:80:chip=74A2:xnack-:sramecc+").str() ==
        "gfx942:sramecc+:xnack-:80:chip=74a2");
  CHECK(kb::parse_gpu("gfx942:xnack-").cu_count == 0);
}

TEST_CASE("a malformed GPU name is an error that quotes it") {
  for (const char* text :
       {"gfx950:0", "gfx950:-1", "gfx950:x", "gfx9422", "gfx950:", "gfx950:1:2", "gfx942:xnack",
        "gfx942:xnack+:xnack-", "gfx942:chip=zz", "gfx942:65536"}) {
    CHECK_THROWS_WITH_AS(kb::parse_gpu(text), doctest::Contains(text), kb::Error);
  }
}

TEST_CASE("code suits a device by HIP's rules") {
  const char* const device = "gfx942:sramecc+:xnack-";
  CHECK(suits("gfx942:xnack-", device) > suits("gfx942", device));
  CHECK(suits("gfx942", device) > suits("gfx9-4-generic:sramecc+:xnack-", device));
  CHECK(suits("gfx9-4-generic", device).has_value());
  CHECK_FALSE(suits("gfx942:xnack+", device).has_value());
  CHECK_FALSE(suits("gfx950", device).has_value());
  CHECK_FALSE(suits("gfx9-generic", "gfx90a").has_value());
  CHECK(suits("gfx942", "gfx942") > suits("gfx942:xnack-", "gfx942"));
}

TEST_CASE("generic code serves the arches that LLVM lists for it") {
  for (const auto& [generic, member] : {std::pair{"gfx12-5-generic", "gfx1250"},
                                        {"gfx12-5-generic", "gfx1251"},
                                        {"gfx11-generic", "gfx1154"},
                                        {"gfx11-7-generic", "gfx1172"},
                                        {"gfx13-generic", "gfx1310"}}) {
    CHECK(suits(generic, member).has_value());
  }
  CHECK_FALSE(suits("gfx12-generic", "gfx1250").has_value());
  CHECK_FALSE(suits("gfx12-5-generic", "gfx1201").has_value());
  CHECK_FALSE(suits("gfx11-generic", "gfx1170").has_value());
}

}  // namespace
