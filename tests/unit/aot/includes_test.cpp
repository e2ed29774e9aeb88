#include "aot/cache/includes.h"

#include <doctest/doctest.h>

#include "aot/cache/depfile.h"
#include "aot/toolchain/clang_steps.h"

using Names = std::vector<std::string>;

TEST_CASE("a depfile's escapes and continuations are undone") {
  CHECK(aot::parse_depfile("object: a.h \\\n  b\\ c.h d\\#.h $$e.h \\\r\n f:g.h\n") ==
        Names{"a.h", "b c.h", "d#.h", "$e.h", "f:g.h"});
  CHECK(aot::parse_depfile("object: a.h\n\na.h:\n") == Names{"a.h"});
  CHECK(aot::parse_depfile("object: a\\\\\\ b c: d\te\n") == Names{"a\\ b", "c:", "d\te"});
  CHECK(aot::parse_depfile("no rule").empty());
}

TEST_CASE("includes are found in every branch, and not in comments or strings") {
  Names names;
  for (const aot::Include& include : aot::includes_in(R"(
      #include <a.h>  // #include <comment.h>
      const char* text = "#include <string.h>"; int million = 1'000'000;
      #if 0
      # /* here */ include_next "b.h"
      #elif __has_include(<c.h>)
      #include MACRO
      #endif)")) {
    names.push_back(include.name);
  }
  CHECK(names == Names{"a.h", "b.h", "c.h", ""});
  CHECK(aot::leading_includes("#pragma once\n#include <a>\n#define X\n#include <b>\n").size() == 1);
}

TEST_CASE("the leading includes are those that a HIP compiler meets first") {
  const auto leading = [](std::string_view source) {
    Names names;
    for (const aot::Include& include : aot::leading_includes(source)) names.push_back(include.name);
    return names;
  };
  CHECK(leading("// not \\\n#include <a>\n#include <b>\n") == Names{"b"});
  CHECK(leading("#ifdef __CUDACC__\n#include <a>\n#else\n#include <b>\n#endif\n") == Names{"b"});
  CHECK(leading("#if defined(__CUDACC__) || X\n#include <a>\n#else\n#include <b>\n").empty());
  CHECK(leading("#ifdef __CUDACC__\n#if X\n#else\n#include <b>\n").empty());
}

TEST_CASE("only an assembler's directive counts as one") {
  CHECK(aot::has_assembler_include(R"x(asm("\t.INCBIN " FILE);)x"));
  CHECK_FALSE(aot::has_assembler_include("// .include \"a.s\"\nint x = set.include(1);"));
  CHECK_FALSE(aot::has_assembler_include("#include \"tiles.include\""));
}

TEST_CASE("the words of a step that clang prints come back whole, the empty ones too") {
  CHECK(aot::parse_steps(R"( "cc" "" "a b" "-DX=\"\$\\'" "#")").at(0) ==
        Names{"cc", "", "a b", R"(-DX="$\')", "#"});
}
