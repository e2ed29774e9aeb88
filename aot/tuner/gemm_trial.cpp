// The rows of A and B are random, and repeat with periods that no tile divides. So the host can
// work out a result of any size from a small corner. The values are such that every sum is exact in
// any order, so a right kernel gives the very same bits.
#include "aot/tuner/gemm_trial.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <random>
#include <vector>

#include <fmt/core.h>

namespace aot {
namespace {

constexpr uint64_t a_period = 61;
constexpr uint64_t b_period = 67;
constexpr float bf16_step = 0.125F;  // bf16 inputs are multiples of it, from -1 to 1

// A model reads each layer's weights once for each step, so they come from memory and not from a
// cache. Launches take turns over copies of B, which together outgrow MI300X's cache of 256 MB.
constexpr uint64_t rotated_bytes = uint64_t{512} << 20;
constexpr uint64_t most_copies = 256;

constexpr uint8_t unwritten = 0xff;  // two of them are a NaN
constexpr uint64_t guard_bytes = 4096;
constexpr uint64_t rows_checked_at_each_end = 512;

constexpr double batch_us = 1000;
constexpr double most_launches_in_a_batch = 100;
constexpr double hopeless_ratio = 2;

using Numbers = std::vector<int8_t>;

uint16_t to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

template <typename T>
void append(std::string& bytes, T value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

Numbers random_numbers(uint64_t count, bool is_int8, std::minstd_rand& random) {
  std::uniform_int_distribution<int> range(is_int8 ? -128 : -8, is_int8 ? 127 : 8);
  Numbers numbers(count);
  for (int8_t& number : numbers) number = static_cast<int8_t>(range(random));
  return numbers;
}

std::string as_elements(const Numbers& numbers, bool is_int8) {
  if (is_int8) return {numbers.begin(), numbers.end()};
  std::string bytes;
  for (const int8_t number : numbers)
    append(bytes, to_bf16(static_cast<float>(number) * bf16_step));
  return bytes;
}

float scale_of(uint64_t row) { return 1.0F / static_cast<float>(1U << (row % 5)); }

std::string scales(uint64_t period) {
  std::string bytes;
  for (uint64_t row = 0; row < period; ++row) append(bytes, scale_of(row));
  return bytes;
}

std::string expected_rows(const Numbers& a, const Numbers& b, bool is_int8, Shape shape) {
  std::string rows;
  for (uint64_t i = 0; i < std::min<uint64_t>(a_period, shape.m); ++i) {
    std::array<uint16_t, b_period> row{};
    for (uint64_t j = 0; j < b_period; ++j) {
      const int8_t* const left = &a[i * shape.k];
      const int sum = std::inner_product(left, left + shape.k, &b[j * shape.k], 0);
      const float scale = is_int8 ? scale_of(i) * scale_of(j) : bf16_step * bf16_step;
      row[j] = to_bf16(static_cast<float>(sum) * scale);
    }
    for (int32_t j = 0; j < shape.n; ++j) append(rows, row[j % b_period]);
  }
  return rows;
}

uint64_t ceil_div(uint64_t a, uint64_t b) { return (a + b - 1) / b; }

}  // namespace

GemmTrial::GemmTrial(const Device& device, bool is_int8, Shape shape)
    : device_(device),
      is_int8_(is_int8),
      shape_(shape),
      row_bytes_(uint64_t{is_int8 ? 1U : 2U} * shape.k),
      b_bytes_(ceil_div(shape.n, b_period) * b_period * row_bytes_),
      b_copies_(std::min(ceil_div(rotated_bytes, b_bytes_), most_copies)),
      out_bytes_(sizeof(uint16_t) * shape.m * shape.n),
      a_(device, shape.m * row_bytes_),
      b_(device, b_copies_ * b_bytes_),
      a_scale_(device, sizeof(float) * shape.m),
      b_scale_(device, sizeof(float) * shape.n),
      out_(device, out_bytes_ + guard_bytes) {
  std::minstd_rand random(shape.k);
  const Numbers a = random_numbers(a_period * shape.k, is_int8, random);
  const Numbers b = random_numbers(b_period * shape.k, is_int8, random);
  a_.fill(as_elements(a, is_int8));
  b_.fill(as_elements(b, is_int8));
  a_scale_.fill(scales(a_period));
  b_scale_.fill(scales(b_period));
  expected_ = expected_rows(a, b, is_int8, shape);
}

void GemmTrial::launch(const GemmKernel& kernel) {
  std::string arguments;
  append(arguments, out_.address());
  append(arguments, a_.address());
  append(arguments, b_.address() + launches_++ % b_copies_ * b_bytes_);
  if (is_int8_) {
    append(arguments, a_scale_.address());
    append(arguments, b_scale_.address());
  }
  append(arguments, shape_);
  const kb_launch_config config = {
      .grid = {static_cast<uint32_t>(ceil_div(shape_.n, kernel.tile_n)),
               static_cast<uint32_t>(ceil_div(shape_.m, kernel.tile_m)), 1},
      .block = {kernel.block_size, 1, 1}};
  kb::runtime().launch(kernel.function, config, arguments);
}

std::optional<std::string> GemmTrial::check_rows(uint64_t first, uint64_t count) const {
  const uint64_t size = sizeof(uint16_t) * shape_.n;
  const std::string rows = out_.read(first * size, count * size);
  for (uint64_t row = first; row < first + count; ++row) {
    const kb::Bytes found = kb::Bytes(rows).substr((row - first) * size, size);
    const kb::Bytes wanted = kb::Bytes(expected_).substr(row % a_period * size, size);
    if (found == wanted) continue;
    const auto at = std::ranges::mismatch(found, wanted).in1 - found.begin();
    return fmt::format("it is wrong at row {}, column {}", row, at / 2);
  }
  return std::nullopt;
}

std::optional<std::string> GemmTrial::check(const GemmKernel& kernel) {
  out_.fill(unwritten);
  launch(kernel);
  const uint64_t head = std::min<uint64_t>(shape_.m, rows_checked_at_each_end);
  const uint64_t tail = std::min<uint64_t>(shape_.m - head, rows_checked_at_each_end);
  if (auto fault = check_rows(0, head)) return fault;
  if (auto fault = tail != 0 ? check_rows(shape_.m - tail, tail) : std::nullopt) return fault;
  if (out_.read(out_bytes_, guard_bytes) !=
      std::string(guard_bytes, static_cast<char>(unwritten))) {
    return "it writes past the end of its result";
  }
  return std::nullopt;
}

double GemmTrial::time(const GemmKernel& kernel, double to_beat) {
  const auto time_batch = [&](int launches) {
    // The first keeps the GPU busy while the others are queued, and is not timed.
    if (launches > 1) launch(kernel);
    const auto enqueue = [&] {
      for (int i = 0; i < launches; ++i) launch(kernel);
    };
    return device_.time(enqueue) / launches;
  };
  const int launches =
      static_cast<int>(std::clamp(batch_us / time_batch(1), 1.0, most_launches_in_a_batch));
  std::array<double, 5> times = {time_batch(launches)};
  if (times[0] > hopeless_ratio * to_beat) return times[0];
  std::generate(times.begin() + 1, times.end(), [&] { return time_batch(launches); });
  std::ranges::sort(times);
  return times[times.size() / 2];
}

}  // namespace aot
