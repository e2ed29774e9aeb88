// Fails the loader's first allocation, then its second, and so on: starve GOLDEN_BUNDLE STRIDE,
// with a fake HIP. The call must give KB_OUT_OF_MEMORY or do without, and succeed when made again.
#include <array>
#include <cstdio>
#include <new>

#include "support/mapped_file.h"
#include "tests/fuzz/survey.h"

namespace {

using probe::require;

bool is_in_loader = false;
size_t allocations_left = 0;  // with the one that fails; 0 once it has
size_t faults = 0;

bool fails() {
  if (!is_in_loader || allocations_left == 0) return false;
  if (--allocations_left != 0) return false;
  ++faults;
  return true;
}

kb_status call_at_risk(const std::function<kb_status()>& call) {
  is_in_loader = true;
  const kb_status status = call();
  is_in_loader = false;
  return status;
}

kb_status call_again_if_starved(const std::function<kb_status()>& call) {
  const size_t faults_before = faults;
  const kb_status status = call_at_risk(call);
  if (status != KB_OUT_OF_MEMORY) return status;
  require(faults > faults_before, "memory is said to run out only when it has");
  return call();
}

template <typename Work>
void starve(size_t stride, Work work) {
  for (size_t doomed = 1; allocations_left == 0; doomed += stride) {
    allocations_left = doomed;
    work();
  }
  allocations_left = 0;
}

void serve(const char* path) {
  const auto succeed = [](const std::function<kb_status()>& call) {
    require(call_again_if_starved(call) == KB_OK, "a failed allocation does no lasting harm");
  };
  const std::array<kb_value, 2> key = {{{nullptr, 16}, {nullptr, 512}}};
  const kb_launch_config config = {.grid = {1, 1, 1}, .block = {64, 1, 1}};
  const std::array<char, 12> arguments{};
  kb_bundle* bundle = nullptr;
  kb_op* gemm = nullptr;
  kb_row row{};
  kb_kernel* kernel = nullptr;
  succeed([&] { return kb_open(path, &bundle); });
  succeed([&] { return kb_prepare(bundle, "gemm", nullptr, 0, &gemm); });
  succeed([&] { return kb_lookup(gemm, key.data(), key.size(), &row); });
  succeed([&] { return kb_row_kernel(&row, 0, &kernel); });
  succeed([&] { return kb_launch_packed(kernel, &config, arguments.data(), arguments.size()); });
  succeed([&] { return kb_preload(gemm); });
  succeed([&] { return kb_bundle_kernel(bundle, "fmha/fwd.co", nullptr, &kernel); });
  succeed([&] { return kb_kernel_load(kernel, nullptr); });
  call_at_risk([&] {
    kb_close(bundle);
    return KB_OK;
  });
}

}  // namespace

// The linker sends here the allocations of the loader and of zstd, but not those of the fake HIP.
void* real_malloc(size_t size) asm("__real_malloc");
void* real_new(size_t size) asm("__real__Znwm");
void* real_new_array(size_t size) asm("__real__Znam");
void* risky_malloc(size_t size) asm("__wrap_malloc");
void* risky_new(size_t size) asm("__wrap__Znwm");
void* risky_new_array(size_t size) asm("__wrap__Znam");

void* risky_malloc(size_t size) { return fails() ? nullptr : real_malloc(size); }
void* risky_new(size_t size) { return fails() ? throw std::bad_alloc() : real_new(size); }
void* risky_new_array(size_t size) {
  return fails() ? throw std::bad_alloc() : real_new_array(size);
}

int main(int count, char** arguments) {
  require(count == 3, "the arguments are a bundle and a stride");
  const kb::MappedFile file(arguments[1]);
  const size_t stride = std::stoul(arguments[2]);

  // The runtime starts only once, so here a failed call is not made again until the next round.
  starve(1, [] {
    size_t size = 0;
    const kb_status status = call_at_risk([&] { return kb_active_target(nullptr, 0, &size); });
    require(status == KB_OUT_OF_MEMORY || status == KB_BUFFER_TOO_SMALL, "the runtime starts");
  });
  starve(stride, [&] { serve(arguments[1]); });

  const probe::Questions questions = probe::questions_for(file.bytes());
  const probe::Answers right = probe::survey(file.bytes(), questions);
  starve(stride, [&] {
    require(probe::survey(file.bytes(), questions, call_again_if_starved) == right,
            "a failed allocation changes no answer");
  });
  std::printf("%zu\n", faults);
}
