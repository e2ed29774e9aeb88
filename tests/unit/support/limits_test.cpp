#include "support/host/limits.h"

#include <doctest/doctest.h>

#include "tests/unit/folder.h"

TEST_CASE("the tightest limit of a cgroup or its ancestors holds") {
  const TestFolder system;  // the /proc and /sys of a made-up machine
  system.write("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable: 8000 kB\n");
  CHECK(kb::free_memory(system.path()) == 8000 * 1024);

  SUBCASE("version 2") {
    system.write("proc/self/cgroup", "0::/pod/job\n");
    system.write("sys/fs/cgroup/pod/job/cpu.max", "max 100000\n");
    system.write("sys/fs/cgroup/pod/job/memory.max", "max\n");
    system.write("sys/fs/cgroup/pod/cpu.max", "50000 100000\n");
    system.write("sys/fs/cgroup/pod/memory.max", "5000\n");
    system.write("sys/fs/cgroup/pod/memory.stat", "anon 1000\nfile 3000\n");
  }
  SUBCASE("version 1") {
    system.write("proc/self/cgroup", "4:memory:/job\n3:cpu,cpuacct:/job\n");
    system.write("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us", "100000\n");
    system.write("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_period_us", "100000\n");
    system.write("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "5000\n");
    system.write("sys/fs/cgroup/memory/job/memory.stat", "total_rss 1000\n");
  }
  CHECK(kb::usable_cpus(system.path()) == 1);
  CHECK(kb::free_memory(system.path()) == 4000);
}
