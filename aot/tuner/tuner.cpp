#include "aot/tuner/tuner.h"

#include <deque>
#include <limits>

#include <fmt/core.h>

#include "aot/plan/resolve.h"
#include "support/host/usage_error.h"
#include "support/text.h"

namespace aot {
namespace {

constexpr std::array<std::pair<int, int>, 11> tile_sizes = {{{16, 16},
                                                             {16, 32},
                                                             {16, 64},
                                                             {16, 128},
                                                             {32, 32},
                                                             {32, 64},
                                                             {32, 256},
                                                             {64, 64},
                                                             {64, 128},
                                                             {128, 128},
                                                             {128, 256}}};
constexpr int depths_of_each_size = 2;
constexpr int row_padding = 16;  // see SharedBlock in kernels/matrix.h

bool is_int8(const TuneRequest& request) { return request.op == "gemm_a8w8"; }

// Each size at the deepest steps that fit in static LDS: 48 KiB in CUDA, and 64 KiB on any AMD GPU.
std::vector<std::string> usual_kernels(const TuneRequest& request) {
  const int lds_bytes = (kb::is_cuda(request.target.arch) ? 48 : 64) << 10;
  std::vector<std::string> names;
  for (const auto& [m, n] : tile_sizes) {
    for (int bytes = 512, taken = 0; bytes >= 64 && taken < depths_of_each_size; bytes /= 2) {
      if ((m + n) * (bytes + row_padding) > lds_bytes) continue;
      names.push_back(
          fmt::format("{}_{}x{}x{}", request.op, m, n, bytes / (is_int8(request) ? 1 : 2)));
      ++taken;
    }
  }
  return names;
}

uint32_t setting_of(const bundler::Kernel& kernel, const std::string& name) {
  const auto found = kernel.settings.find(name);
  const uint32_t value =
      found == kernel.settings.end() ? 0 : kb::parse_integer<uint16_t>(found->second).value_or(0);
  if (value == 0) throw kb::Error(kb::quote(kernel.name) + " has no positive " + name);
  return value;
}

// The candidates, compiled and loaded. The default kernel comes first.
class Candidates {
 public:
  Candidates(const TuneRequest& request, const OpSpec& op) {
    std::vector<std::string> names = {op.default_kernel};
    for (const auto& name : request.kernels.empty() ? usual_kernels(request) : request.kernels) {
      if (std::ranges::count(names, name) == 0) names.push_back(name);
    }
    const kb::Schema schema;
    kb::FileFinder files(request.project.root);
    std::vector<Job> jobs;
    for (const std::string& name : names) {
      const ResolvedKernel resolved =
          resolve_kernel(request.project, files, {op, schema, request.target}, name);
      if (resolved.jobs.empty()) throw kb::Error(kb::quote(name) + " is not compiled from source");
      jobs.push_back(resolved.jobs.front());
      kernels_.push_back({name, nullptr, setting_of(resolved.kernel, "block_size"),
                          setting_of(resolved.kernel, "tile_m"),
                          setting_of(resolved.kernel, "tile_n")});
    }

    const CompileReport report = compile_jobs(jobs, request.compile, request.diagnostics);
    for (size_t i = 0; i < jobs.size(); ++i) {
      if (report.results[i].has_code()) {
        kernels_[i].function = load(report.results[i], is_int8(request));
      } else if (!request.compile.keep_going) {
        throw kb::Error("a candidate failed to compile; --keep-going tunes the others");
      }
    }
    std::erase_if(kernels_, [](const GemmKernel& kernel) { return kernel.function == nullptr; });
    if (kernels_.empty()) throw kb::Error("no candidate compiled");
  }

  Candidates(const Candidates&) = delete;
  Candidates& operator=(const Candidates&) = delete;
  ~Candidates() {
    for (void* const module : modules_) runtime_.unload_module(module);
  }

  const std::vector<GemmKernel>& kernels() const { return kernels_; }

 private:
  void* load(const JobResult& result, bool has_scales) {
    const std::string& image = images_.emplace_back(result.code.objects.front().data.read());
    const size_t argument_bytes = (has_scales ? 5 : 3) * sizeof(Device::Address) + sizeof(Shape);
    for (const kb::Signature& kernel : runtime_.inspect(image)) {
      if (kernel.symbol != result.symbol || kernel.packed_size == argument_bytes) continue;
      throw kb::Error(kb::quote(kernel.symbol) + " does not take the built-in GEMM's arguments");
    }
    modules_.push_back(runtime_.load_module(image));
    return runtime_.find_function(modules_.back(), result.symbol);
  }

  const kb::Runtime& runtime_ = kb::runtime();
  std::deque<std::string> images_;
  std::vector<void*> modules_;
  std::vector<GemmKernel> kernels_;
};

std::string describe(Shape shape) {
  return fmt::format("M={} N={} K={}", shape.m, shape.n, shape.k);
}

Tuned tune_shape(GemmTrial& trial, Shape shape, const Candidates& candidates, const OpSpec& op,
                 kb::Diagnostics& diagnostics) {
  Tuned best = {.shape = shape, .us = std::numeric_limits<double>::infinity()};
  for (const GemmKernel& kernel : candidates.kernels()) {
    if (const std::optional<std::string> fault = trial.check(kernel)) {
      diagnostics.warning(
          "", fmt::format("{} is left out for {}: {}", kernel.name, describe(shape), *fault));
      continue;
    }
    const double us = trial.time(kernel, best.us);
    if (kernel.name == op.default_kernel) best.default_us = us;
    if (us >= best.us) continue;
    best.kernel = kernel.name;
    best.us = us;
  }
  if (best.kernel.empty()) throw kb::Error("no kernel gave the right result");
  return best;
}

}  // namespace

std::vector<Tuned> tune(const TuneRequest& request,
                        const std::function<void(const Tuned&)>& on_tuned) {
  const std::vector<OpSpec>& ops = request.project.manifest.ops;
  const auto op = std::ranges::find(ops, request.op, &OpSpec::name);
  if (op == ops.end() || op->default_kernel.empty()) {
    throw kb::UsageError(request.project.manifest_path,
                         "there is no op " + kb::quote(request.op) + " with a default kernel");
  }
  const Candidates candidates(request, *op);
  const Device device(kb::runtime(), kb::is_cuda(request.target.arch));
  std::vector<Tuned> results;
  for (const Shape shape : request.shapes) {
    try {
      GemmTrial trial(device, is_int8(request), shape);
      results.push_back(tune_shape(trial, shape, candidates, *op, request.diagnostics));
      on_tuned(results.back());
    } catch (const kb::Error& error) {
      const std::string cause = fmt::format("cannot tune {}: {}", describe(shape), error.what());
      // After a fault on the GPU, every later call fails too.
      if (!request.compile.keep_going || error.status() == KB_RUNTIME_ERROR) throw kb::Error(cause);
      request.diagnostics.warning("", cause);
    }
  }
  if (results.empty()) throw kb::Error("no shape could be tuned");
  return results;
}

}  // namespace aot
