#include "support/host/limits.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <limits>
#include <optional>
#include <thread>
#include <vector>

#include "support/host/usage_error.h"
#include "support/text.h"

namespace kb {
namespace {

namespace fs = std::filesystem;

// The first word of a file, if it is a number. "max" and "-1", which mean no limit, are not.
std::optional<uint64_t> number_in(const fs::path& path, int words_to_skip = 0) {
  std::ifstream file(path);
  std::string word;
  for (int i = 0; i <= words_to_skip; ++i) file >> word;
  return parse_integer<uint64_t>(word);
}

std::optional<uint64_t> number_after(const fs::path& path, std::string_view name) {
  std::ifstream file(path);
  for (std::string word; file >> word;) {
    if (word == name && file >> word) return parse_integer<uint64_t>(word);
  }
  return std::nullopt;
}

// The folders of our cgroups and of their ancestors, whose limits apply too. Both versions count.
std::vector<fs::path> cgroup_folders(const std::string& system, std::string_view controller) {
  std::vector<fs::path> folders;
  std::ifstream file(system + "/proc/self/cgroup");
  for (std::string id, controllers, group; std::getline(file, id, ':') &&
                                           std::getline(file, controllers, ':') &&
                                           std::getline(file, group);) {
    if (!controllers.empty() && std::ranges::count(split(controllers, ","), controller) == 0) {
      continue;
    }
    folders.push_back(fs::path(system + "/sys/fs/cgroup") / controllers);
    for (const fs::path& part : fs::path(group).relative_path()) {
      folders.push_back(folders.back() / part);
    }
  }
  return folders;
}

std::optional<uint64_t> either(std::optional<uint64_t> v2, std::optional<uint64_t> v1) {
  return v2 ? v2 : v1;
}

}  // namespace

unsigned usable_cpus(const std::string& system) {
  std::array<cpu_set_t, 16> mask{};  // one holds only 1,024 CPUs
  uint64_t cpus = sched_getaffinity(0, sizeof mask, mask.data()) == 0
                      ? CPU_COUNT_S(sizeof mask, mask.data())
                      : std::thread::hardware_concurrency();
  for (const fs::path& folder : cgroup_folders(system, "cpu")) {
    const auto quota =
        either(number_in(folder / "cpu.max"), number_in(folder / "cpu.cfs_quota_us"));
    if (!quota) continue;
    const auto period =
        either(number_in(folder / "cpu.max", 1), number_in(folder / "cpu.cfs_period_us"));
    if (period > 0U) cpus = std::min(cpus, (*quota + *period - 1) / *period);
  }
  return std::max<unsigned>(cpus, 1);
}

unsigned usable_threads(unsigned requested) {
  if (requested != 0) return requested;
  const std::optional<std::string> text = environment("MAX_JOBS");
  if (!text) return usable_cpus();
  const std::optional<unsigned> count = parse_integer<unsigned>(*text);
  if (count > 0U) return *count;
  throw UsageError("MAX_JOBS", quote(*text) + " is not a positive integer");
}

unsigned programs_that_fit(unsigned wanted) {
  constexpr rlim_t each = 3;  // a pipe, and a file that is read or written for it
  constexpr rlim_t spare = 32;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  // No further than needed, since the programs inherit it.
  limit.rlim_cur = std::clamp(spare + each * wanted, limit.rlim_cur, limit.rlim_max);
  setrlimit(RLIMIT_NOFILE, &limit);
  return std::clamp<rlim_t>((std::max(limit.rlim_cur, spare) - spare) / each, 1, wanted);
}

uint64_t free_memory(const std::string& system) {
  const auto kibibytes = number_after(system + "/proc/meminfo", "MemAvailable:");
  uint64_t bytes = kibibytes ? *kibibytes << 10 : std::numeric_limits<uint64_t>::max();
  for (const fs::path& folder : cgroup_folders(system, "memory")) {
    const auto limit =
        either(number_in(folder / "memory.max"), number_in(folder / "memory.limit_in_bytes"));
    if (!limit) continue;
    // The cgroup's total would count the page cache, which the kernel gives back.
    const auto used = either(number_after(folder / "memory.stat", "anon"),
                             number_after(folder / "memory.stat", "total_rss"));
    bytes = std::min(bytes, *limit - std::min(*limit, used.value_or(0)));
  }
  return bytes;
}

// LLVM has a client too, but it trusts descriptor numbers that make may have closed, and that may
// by now be files of ours.
std::optional<Jobserver> Jobserver::join() {
  const std::string flags = environment("MAKEFLAGS").value_or("");
  std::string_view address;
  for (const std::string_view flag : split(flags, " ")) {
    if (flag.starts_with("--jobserver-auth=") || flag.starts_with("--jobserver-fds=")) {
      address = flag.substr(flag.find('=') + 1);
    }
  }
  // Opening a pipe anew lets us read without blocking, and leaves the mode of make's end alone.
  constexpr std::string_view fifo = "fifo:";
  const std::string path = address.starts_with(fifo)
                               ? std::string(address.substr(fifo.size()))
                               : "/proc/self/fd/" + std::string(split(address, ",").front());
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISFIFO(status.st_mode)) return std::nullopt;
  Descriptor pool(open(path.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC));
  if (!pool) return std::nullopt;
  return Jobserver(std::move(pool));
}

bool Jobserver::try_take() {
  char token = 0;
  if (read(pool_.get(), &token, 1) != 1) return false;
  tokens_.push_back(token);
  return true;
}

void Jobserver::give_back() {
  // A pool has room for every token that came out of it.
  [[maybe_unused]] const ssize_t written = write(pool_.get(), &tokens_.back(), 1);
  tokens_.pop_back();
}

}  // namespace kb
