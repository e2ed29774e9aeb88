// One measurement for nvidia.py, in a process of its own. It prints microseconds.
//
//   nvidia_bench bundle FILE
//   nvidia_bench fatbin FILE SYMBOL TILE_M TILE_N
//   nvidia_bench nvrtc EXPRESSION SYMBOL TILE_M TILE_N OPTION...
//   nvidia_bench steps FILE OBJECT
//   nvidia_bench launches FILE
#include <cuda.h>
#include <fcntl.h>
#include <nvrtc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <string>
#include <vector>

#include <kbundle/kbundle.h>

namespace {

int m = 16, n = 1280, k = 8192;
CUdeviceptr out, a, b;
void* pointers[] = {&out, &a, &b, &m, &n, &k};
const kb_argument arguments[] = {{&out, 8}, {&a, 8}, {&b, 8}, {&m, 4}, {&n, 4}, {&k, 4}};
const kb_value key[] = {{nullptr, m}, {nullptr, n}, {nullptr, k}};

void check(int status) {
  if (status == 0) return;
  std::fprintf(stderr, "a call failed with %d; the loader's last error: %s\n", status,
               kb_last_error());
  std::exit(1);
}

template <typename Work>
double microseconds(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
      .count();
}

__global__ void unrelated() {}

// As in a server, the driver is running and has launched something before.
void start_gpu() {
  unrelated<<<1, 1>>>();
  check(cuMemAlloc(&out, 2 * m * n));
  check(cuMemAlloc(&a, 2 * m * k));
  check(cuMemAlloc(&b, 2 * n * k));
  check(cuCtxSynchronize());
}

const char* map_file(const char* path) {
  const int file = open(path, O_RDONLY);
  void* const bytes = mmap(nullptr, lseek(file, 0, SEEK_END), PROT_READ, MAP_PRIVATE, file, 0);
  check(bytes == MAP_FAILED);
  return static_cast<const char*>(bytes);
}

kb_op* open_op(const char* path) {
  kb_bundle* bundle = nullptr;
  kb_op* op = nullptr;
  check(kb_open(path, &bundle));
  check(kb_prepare(bundle, "gemm_bf16", nullptr, 0, &op));
  return op;
}

kb_kernel* look_up(kb_op* op) {
  kb_row row;
  kb_kernel* kernel = nullptr;
  check(kb_lookup(op, key, 3, &row));
  check(kb_row_kernel(&row, 0, &kernel));
  return kernel;
}

kb_launch_config config_for(int64_t tile_m, int64_t tile_n) {
  return {{uint32_t((n - 1) / tile_n + 1), uint32_t((m - 1) / tile_m + 1), 1}, {256, 1, 1}};
}

kb_launch_config config_for(const kb_kernel* kernel) {
  kb_value tile_m, tile_n;
  check(kb_kernel_get(kernel, "tile_m", &tile_m));
  check(kb_kernel_get(kernel, "tile_n", &tile_n));
  return config_for(tile_m.number, tile_n.number);
}

void launch_by_tile(kb_op* op) {
  kb_kernel* const kernel = look_up(op);
  const kb_launch_config config = config_for(kernel);
  check(kb_launch(kernel, &config, arguments, 6));
}

void launch_bare(CUfunction function, const kb_launch_config& config) {
  check(cuLaunchKernel(function, config.grid[0], config.grid[1], 1, 256, 1, 1, 0, nullptr, pointers,
                       nullptr));
}

void load_and_launch(const void* image, char** words) {
  CUmodule module;
  CUfunction function;
  check(cuModuleLoadData(&module, image));
  check(cuModuleGetFunction(&function, module, words[3]));
  launch_bare(function, config_for(std::atoi(words[4]), std::atoi(words[5])));
}

void compile_and_launch(int count, char** words) {
  nvrtcProgram program;
  check(nvrtcCreateProgram(&program, "", "kernel.cu", 0, nullptr, nullptr));
  check(nvrtcAddNameExpression(program, words[2]));
  const nvrtcResult result = nvrtcCompileProgram(program, count - 6, words + 6);
  size_t size = 0;
  if (result != NVRTC_SUCCESS) {
    nvrtcGetProgramLogSize(program, &size);
    std::string log(size, '\0');
    nvrtcGetProgramLog(program, log.data());
    std::fputs(log.c_str(), stderr);
  }
  check(result);
  check(nvrtcGetCUBINSize(program, &size));
  std::string cubin(size, '\0');
  check(nvrtcGetCUBIN(program, cubin.data()));
  load_and_launch(cubin.data(), words);
}

// The way from a bundle to a finished kernel, step by step. Loading decodes the object itself, so
// decoding is timed once more at the end, in a bundle that is newly opened.
void time_steps(const char* path, const char* object) {
  kb_op* op = nullptr;
  kb_bundle* bundle = nullptr;
  void* function = nullptr;
  std::array<char, 64> target;
  std::vector<char> bytes(1 << 20);
  size_t size = 0;
  std::vector<double> times = {
      microseconds([&] { op = open_op(path); }),
      microseconds([&] { check(kb_active_target(target.data(), target.size(), &size)); }),
      microseconds([&] { look_up(op); }),
      microseconds([&] { check(kb_kernel_load(look_up(op), &function)); }),
      microseconds([&] { launch_by_tile(op), check(cuCtxSynchronize()); })};
  check(kb_open(path, &bundle));
  times.push_back(microseconds(
      [&] { check(kb_read_object(bundle, nullptr, object, bytes.data(), bytes.size(), &size)); }));
  for (const double time : times) std::printf("%f\n", time);
}

// The host's time for each launch. Batches take turns, and are short so that the queue never fills.
void time_launches(const char* path) {
  constexpr int batch = 100;
  constexpr int rounds = 1001;
  kb_op* const op = open_op(path);
  void* function = nullptr;
  check(kb_kernel_load(look_up(op), &function));
  const kb_launch_config config = config_for(look_up(op));
  k = 0;
  const std::array<std::function<void()>, 3> ways = {
      [&] { launch_bare(static_cast<CUfunction>(function), config); },
      [&] { check(kb_launch(look_up(op), &config, arguments, 6)); }, [&] { launch_by_tile(op); }};
  std::array<std::vector<double>, 3> times;
  for (int turn = 0; turn < 3 * rounds; ++turn) {
    times[turn % 3].push_back(microseconds([&] {
      for (int i = 0; i < batch; ++i) ways[turn % 3]();
    }));
    check(cuCtxSynchronize());
  }
  for (std::vector<double>& each : times) {
    std::sort(each.begin(), each.end());
    std::printf("%f\n", each[rounds / 2] / batch);
  }
}

}  // namespace

int main(int count, char** words) {
  const std::string mode = words[1];
  start_gpu();
  if (mode == "launches") return time_launches(words[2]), 0;
  if (mode == "steps") return time_steps(words[2], words[3]), 0;
  std::printf("%f\n", microseconds([&] {
                if (mode == "bundle") launch_by_tile(open_op(words[2]));
                if (mode == "fatbin") load_and_launch(map_file(words[2]), words);
                if (mode == "nvrtc") compile_and_launch(count, words);
                check(cuCtxSynchronize());
              }));
}
