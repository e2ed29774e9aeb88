// Each slot has a stretch of the file's offsets, far past its end, and a lease locks as many bytes
// of that stretch as it takes of memory. The file itself holds a few numbers.
#include "aot/schedule/pool.h"

#include <fcntl.h>

#include <algorithm>
#include <ctime>
#include <optional>
#include <thread>

#include "support/host/file_lock.h"
#include "support/host/limits.h"
#include "support/host/process.h"

namespace aot {
namespace {

constexpr uint64_t stretch = uint64_t{1} << 46;
constexpr unsigned max_slots = 4096;
constexpr uint64_t peak_lifetime = 60;  // seconds
constexpr auto pause = std::chrono::milliseconds(10);

enum Number : off_t { budget_at = 0, peak_at = 8, last_use_at = 16, widest_at = 24 };

kb::Descriptor open_pool(const std::string& path) {
  return kb::Descriptor(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
}

uint64_t get(const kb::Descriptor& file, Number place) {
  uint64_t value = 0;
  return pread(file.get(), &value, sizeof value, place) == sizeof value ? value : 0;
}

void set(const kb::Descriptor& file, Number place, uint64_t value) {
  // On a full disk the number stays as it was, which only makes an estimate worse.
  [[maybe_unused]] const ssize_t written = pwrite(file.get(), &value, sizeof value, place);
}

flock range(unsigned slot, uint64_t bytes) {
  return {.l_type = F_WRLCK,
          .l_whence = SEEK_SET,
          .l_start = static_cast<off_t>((slot + 1) * stretch),
          .l_len = static_cast<off_t>(std::clamp<uint64_t>(bytes, 1, stretch - 1))};
}

struct Load {
  unsigned jobs = 0;
  uint64_t bytes = 0;
  unsigned free_slot = 0;
};

Load load_of(const kb::Descriptor& file, unsigned slots) {
  Load load = {.free_slot = slots};
  for (unsigned slot = slots; slot-- > 0;) {
    flock held = range(slot, 1);
    if (fcntl(file.get(), F_OFD_GETLK, &held) != 0 || held.l_type == F_UNLCK) {
      load.free_slot = slot;
    } else {
      ++load.jobs;
      load.bytes += held.l_len;
    }
  }
  return load;
}

}  // namespace

Pool::Pool(std::string path, unsigned slots, uint64_t memory)
    : path_(std::move(path)), slots_(std::min(slots, max_slots)), memory_(memory) {}

Pool::Lease Pool::take(uint64_t bytes) const {
  // One waiter at a time looks for room. If smaller jobs could pass it, it might never fit.
  const kb::Descriptor turn = kb::lock_file(path_ + ".turn");
  Lease lease = open_pool(path_);
  // Another build may allow more slots than this one.
  const auto widest =
      static_cast<unsigned>(std::clamp<uint64_t>(get(lease, widest_at), slots_, max_slots));
  set(lease, widest_at, widest);
  const auto fits = [&](const Load& load) {
    if (load.jobs >= slots_ || bytes >= stretch) return false;
    if (memory_ != 0) return load.bytes + bytes <= memory_;
    // Jobs may have outgrown their leases, and other programs may have started.
    return load.bytes + bytes <= get(lease, budget_at) && bytes <= kb::free_memory();
  };
  Load load = load_of(lease, widest);
  for (; load.jobs > 0 && !fits(load) && !kb::interrupted(); load = load_of(lease, widest))
    std::this_thread::sleep_for(pause);

  const auto now = static_cast<uint64_t>(std::time(nullptr));
  if (load.jobs == 0) set(lease, budget_at, kb::free_memory());
  if (load.jobs == 0 && get(lease, last_use_at) + peak_lifetime < now) set(lease, peak_at, 0);
  set(lease, last_use_at, now);
  flock wanted = range(load.free_slot, bytes);
  fcntl(lease.get(), F_OFD_SETLK, &wanted);
  return lease;
}

uint64_t Pool::peak() const { return get(open_pool(path_), peak_at); }

void Pool::report_peak(uint64_t bytes) const {
  const kb::Descriptor file = open_pool(path_);
  set(file, peak_at, std::max(bytes, get(file, peak_at)));
  set(file, last_use_at, std::time(nullptr));
}

}  // namespace aot
