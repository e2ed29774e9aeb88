#include "aot/cache/includes.h"

#include <unistd.h>

#include <doctest/doctest.h>

#include "support/host/atomic_file.h"
#include "support/host/limits.h"

namespace {

using Names = std::vector<std::string>;

// The /proc and /sys of a made-up machine.
struct System {
  ~System() { std::filesystem::remove_all(root); }
  void write(const std::string& path, const std::string& text) const {
    kb::write_file(root + path, text, kb::AtomicFile::Durability::unsynced);
  }
  std::string root =
      std::filesystem::temp_directory_path() / ("limits-test-" + std::to_string(getpid()));
};

}  // namespace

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

TEST_CASE("the tightest limit of a cgroup or its ancestors holds") {
  const System system;
  system.write("/proc/meminfo", "MemTotal: 9000 kB\nMemAvailable: 8000 kB\n");
  CHECK(kb::free_memory(system.root) == 8000 * 1024);

  SUBCASE("version 2") {
    system.write("/proc/self/cgroup", "0::/pod/job\n");
    system.write("/sys/fs/cgroup/pod/job/cpu.max", "max 100000\n");
    system.write("/sys/fs/cgroup/pod/job/memory.max", "max\n");
    system.write("/sys/fs/cgroup/pod/cpu.max", "50000 100000\n");
    system.write("/sys/fs/cgroup/pod/memory.max", "5000\n");
    system.write("/sys/fs/cgroup/pod/memory.stat", "anon 1000\nfile 3000\n");
  }
  SUBCASE("version 1") {
    system.write("/proc/self/cgroup", "4:memory:/job\n3:cpu,cpuacct:/job\n");
    system.write("/sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us", "100000\n");
    system.write("/sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_period_us", "100000\n");
    system.write("/sys/fs/cgroup/memory/job/memory.limit_in_bytes", "5000\n");
    system.write("/sys/fs/cgroup/memory/job/memory.stat", "total_rss 1000\n");
  }
  CHECK(kb::usable_cpus(system.root) == 1);
  CHECK(kb::free_memory(system.root) == 4000);
}
