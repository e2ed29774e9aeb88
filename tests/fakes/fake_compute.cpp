#include "tests/fakes/fake_compute.h"

#include <unistd.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <sstream>
#include <vector>

#include "tests/kernels/bfloat16.h"

namespace {

using Address = uint64_t;
using host::BFloat16;

constexpr size_t largest_allocation = size_t{64} << 20;
constexpr int out_of_memory = 2;

// Addresses are not the host's, so whoever reads through one crashes.
std::map<Address, std::vector<char>> allocations;
Address next_address = Address{1} << 60;
double clock_us = 0;

template <typename T = char>
T* resolve(Address address, size_t count) {
  if (auto found = allocations.upper_bound(address); found != allocations.begin()) {
    auto& [start, bytes] = *--found;
    if (address - start + count * sizeof(T) <= bytes.size()) {
      return reinterpret_cast<T*>(&bytes[address - start]);
    }
  }
  std::fputs("fake GPU: an access is outside every allocation\n", stderr);
  std::abort();
}

template <typename T>
T take(std::string_view& arguments) {
  T value;
  std::memcpy(&value, &arguments.front(), sizeof value);
  arguments.remove_prefix(sizeof value);
  return value;
}

template <typename T>
void multiply(std::string_view arguments, size_t rows, size_t columns, long spoilt) {
  constexpr bool has_scales = sizeof(T) == 1;
  const auto addresses = take<std::array<Address, has_scales ? 5 : 3>>(arguments);
  const size_t m = take<int>(arguments);
  const size_t n = take<int>(arguments);
  const size_t k = take<int>(arguments);
  auto* const out = resolve<BFloat16>(addresses[0], m * n);
  const T* const a = resolve<T>(addresses[1], m * k);
  const T* const b = resolve<T>(addresses[2], n * k);
  for (size_t i = 0; i < std::min(m, rows); ++i) {
    for (size_t j = 0; j < std::min(n, columns); ++j) {
      float sum = 0;
      for (size_t at = 0; at < k; ++at) {
        sum += static_cast<float>(a[i * k + at]) * static_cast<float>(b[j * k + at]);
      }
      if constexpr (has_scales) {
        sum *= resolve<float>(addresses[3], m)[i] * resolve<float>(addresses[4], n)[j];
      }
      out[i * n + j] = BFloat16(sum);
    }
  }
  if (spoilt >= 0) *resolve<BFloat16>(addresses[0] + 2 * spoilt, 1) = BFloat16(1e9F);
}

// A kernel's first two template arguments, and what FAKE_GPU_WRONG has for them.
struct Instance {
  explicit Instance(const std::string& symbol) {
    const size_t start = symbol.find("Li") + 2;
    first = std::stoul(symbol.substr(start));
    second = std::stoul(symbol.substr(symbol.find("Li", start) + 2));
    const char* const setting = std::getenv("FAKE_GPU_WRONG");
    const std::string name = std::to_string(first) + "x" + std::to_string(second) + ":";
    std::istringstream entries(setting != nullptr ? setting : "");
    for (std::string entry; std::getline(entries, entry, ',');) {
      if (entry.starts_with(name)) fault = entry.substr(name.size());
    }
  }

  size_t first;
  size_t second;
  std::string fault;
};

void run_gemm(const std::string& symbol, size_t grid_x, size_t grid_y, std::string_view arguments) {
  const auto run = symbol.find("a8w8") != std::string::npos ? multiply<int8_t> : multiply<BFloat16>;
  if (symbol.starts_with("_ZN7kernels14reference_")) {
    return run(arguments, grid_y * 16, grid_x * 16, -1);
  }
  const Instance tile(symbol);
  run(arguments, grid_y * tile.first, grid_x * tile.second,
      tile.fault.empty() ? -1 : std::stol(tile.fault));
  clock_us += static_cast<double>(100 + grid_y * tile.first * grid_x * tile.second);
}

void filter(std::string_view arguments, std::string_view coefficients, size_t rows, size_t reach) {
  const auto addresses = take<std::array<Address, 2>>(arguments);
  const size_t length = take<int>(arguments);
  std::vector<float> taps(take<int>(arguments));
  for (float& tap : taps) tap = take<float>(coefficients);
  auto* const out = resolve<float>(addresses[0], rows * length);
  const auto* const in = resolve<float>(addresses[1], rows * length);
  for (size_t row = 0; row < rows * length; row += length) {
    for (size_t i = 0; i < std::min(length, reach); ++i) {
      out[row + i] = 0;
      for (size_t k = 0; k < taps.size() && k <= i; ++k) out[row + i] += taps[k] * in[row + i - k];
    }
  }
}

void run_fir(const std::string& symbol, std::string_view coefficients, size_t grid_x, size_t grid_y,
             std::string_view arguments) {
  static std::map<std::string, int> launches;
  const Instance kernel(symbol);
  const size_t tile = kernel.first * kernel.second;
  if (kernel.fault == "crash") std::abort();
  while (kernel.fault == "hang") pause();
  filter(arguments, coefficients, grid_y, grid_x * tile);
  clock_us += static_cast<double>(tile + 100 * grid_x);
  if (kernel.fault.empty() || (kernel.fault == "later" && launches[symbol]++ == 0)) return;
  const long spoilt = kernel.fault == "later" ? 0 : std::stol(kernel.fault);
  *resolve<float>(take<Address>(arguments) + sizeof(float) * spoilt, 1) = 1e9F;
}

}  // namespace

void fake::run_kernel(const std::string& symbol, const Globals& globals, unsigned grid_x,
                      unsigned grid_y, std::string_view arguments) {
  if (allocations.empty()) return;
  if (symbol.starts_with("_ZN7kernels9gemm_") || symbol.starts_with("_ZN7kernels14reference_")) {
    run_gemm(symbol, grid_x, grid_y, arguments);
  } else if (symbol.starts_with("_Z3firI")) {
    run_fir(symbol, globals.bytes_of("coefficients"), grid_x, grid_y, arguments);
  } else if (symbol.starts_with("_Z13fir_reference")) {
    filter(arguments, globals.bytes_of("coefficients"), grid_y, size_t{grid_x} * 256);
  }
}

extern "C" {

int hipMalloc(Address* address, size_t size) {
  if (size > largest_allocation) return out_of_memory;
  *address = next_address += 2 * largest_allocation;
  allocations[*address].resize(size, '?');
  return 0;
}

int hipFree(Address address) { return allocations.erase(address) == 1 ? 0 : 1; }

int hipMemsetD8(Address to, uint8_t byte, size_t size) {
  return std::memset(resolve(to, size), byte, size), 0;
}

int hipMemcpyHtoD(Address to, const void* from, size_t size) {
  return std::memcpy(resolve(to, size), from, size), 0;
}

int hipMemcpyDtoD(Address to, Address from, size_t size) {
  return hipMemcpyHtoD(to, resolve(from, size), size);
}

int hipMemcpyDtoH(void* to, Address from, size_t size) {
  return std::memcpy(to, resolve(from, size), size), 0;
}

struct Event {
  double us = 0;
  bool is_awaited = false;
};

int hipEventCreateWithFlags(Event** event, unsigned /*flags*/) { return *event = new Event, 0; }
int hipEventDestroy(Event* event) { return delete event, 0; }
int hipEventRecord(Event* event, void* /*stream*/) { return *event = {clock_us}, 0; }
int hipEventSynchronize(Event* event) { return event->is_awaited = true, 0; }

int hipEventElapsedTime(float* milliseconds, const Event* start, const Event* stop) {
  constexpr int not_ready = 600;
  *milliseconds = static_cast<float>((stop->us - start->us) / 1000);
  return stop->is_awaited ? 0 : not_ready;
}

// Each library's version script exports its own names.
[[gnu::alias("hipMalloc")]] decltype(hipMalloc) cuMemAlloc_v2;
[[gnu::alias("hipFree")]] decltype(hipFree) cuMemFree_v2;
[[gnu::alias("hipMemsetD8")]] decltype(hipMemsetD8) cuMemsetD8_v2;
[[gnu::alias("hipMemcpyHtoD")]] decltype(hipMemcpyHtoD) cuMemcpyHtoD_v2;
[[gnu::alias("hipMemcpyDtoD")]] decltype(hipMemcpyDtoD) cuMemcpyDtoD_v2;
[[gnu::alias("hipMemcpyDtoH")]] decltype(hipMemcpyDtoH) cuMemcpyDtoH_v2;
[[gnu::alias("hipEventCreateWithFlags")]] decltype(hipEventCreateWithFlags) cuEventCreate;
[[gnu::alias("hipEventDestroy")]] decltype(hipEventDestroy) cuEventDestroy_v2;
[[gnu::alias("hipEventRecord")]] decltype(hipEventRecord) cuEventRecord;
[[gnu::alias("hipEventSynchronize")]] decltype(hipEventSynchronize) cuEventSynchronize;
[[gnu::alias("hipEventElapsedTime")]] decltype(hipEventElapsedTime) cuEventElapsedTime;

}  // extern "C"
