#include "aot/job/check.h"

#include <doctest/doctest.h>

#include "support/error.h"

TEST_CASE("an index of symbols chooses as a search of them all does") {
  const std::vector<std::string> symbols = {"plain",           "_Z4gemmILi1EEvv",
                                            "_Z4gemmILj2EEvv", "_ZN1a1b4normEv",
                                            "_ZN1c4normEv",    "_ZN1a3sumINS_1tEEEvv"};
  const aot::SymbolIndex index(symbols);
  const auto outcome = [](const auto& choose) -> std::string {
    try {
      return choose();
    } catch (const kb::Error&) {
      return "refused";
    }
  };
  size_t refused = 0;
  for (const char* name : {"plain", "gemm", "gemm<1>", "gemm< 2 >", "gemm<3>", "norm", "b::norm",
                           "::c::norm", "sum", "sum<a::t>", "t>", "_ZN1c4normEv", "absent"}) {
    CAPTURE(name);
    const aot::Job job = {.kernel = name};
    const std::string expected = outcome([&] { return aot::choose_symbol(job, symbols); });
    CHECK(outcome([&] { return index.choose(job); }) == expected);
    refused += expected == "refused" ? 1 : 0;
  }
  CHECK(refused == 5);
}

TEST_CASE("a kernel with __bf16 in its symbol is found by name, whichever LLVM demangles it") {
  const std::vector<std::string> symbols = {"_Z4gemmILi1EEvPDF16b", "_Z4gemmILi2EEvPDF16b",
                                            "_Z4normIDF16_EvPT_", "_Z4normIDF16bEvPT_",
                                            "_Z7toDF16bPDF16b"};
  CHECK(aot::choose_symbol({.kernel = "gemm<2>"}, symbols) == symbols[1]);
  CHECK(aot::choose_symbol({.kernel = "norm<std::bfloat16_t>"}, symbols) == symbols[3]);
  CHECK(aot::choose_symbol({.kernel = "toDF16b"}, symbols) == symbols[4]);
}
