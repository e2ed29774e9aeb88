#include "support/host/glob.h"

#include <doctest/doctest.h>

#include "tests/unit/folder.h"

using Names = std::vector<std::string>;

TEST_CASE("one finder answers many patterns") {
  const TestFolder folder;
  for (const char* name : {"a.co", "ab.co", "b_a.co", "x/a.co", "x/y/a.co", "x/y/b.h", "z/a.co",
                           ".hidden/a.co", "x/.a.co"}) {
    folder.write(name, "");
  }
  std::filesystem::create_directory_symlink("..", folder.path() + "/x/up");
  kb::FileFinder files(folder.path());
  CHECK(files.find("a*.co") == Names{"a.co", "ab.co"});
  CHECK(files.find("*a.co") == Names{"a.co", "b_a.co"});
  CHECK(files.find("[b]_a.c?") == Names{"b_a.co"});
  CHECK(files.find("**/a.co") == Names{"a.co", "x/a.co", "x/y/a.co", "z/a.co"});
  CHECK(files.find("*/a.co") == Names{"x/a.co", "z/a.co"});
  CHECK(files.find("**/y/*") == Names{"x/y/a.co", "x/y/b.h"});
  CHECK(files.find("x/y/**") == Names{"x/y/a.co", "x/y/b.h"});
  CHECK(files.find("z*/../ab.co") == Names{"z/../ab.co"});
  CHECK(files.find("*/.a.co") == Names{"x/.a.co"});
  CHECK(files.find(folder.path() + "/z/*") == Names{folder.path() + "/z/a.co"});
  CHECK(files.find("absent/*").empty());
  CHECK(files.find("x").empty());
}
