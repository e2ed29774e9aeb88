// Trials by the arguments and the grid that the manifest declares.
#include "aot/tuner/bench/arguments.h"
#include "aot/tuner/bench/host_reference.h"
#include "aot/tuner/bench/trial_files.h"
#include "aot/tuner/gpu/launch_worker.h"

namespace aot {
namespace {

constexpr int reference_patience = 10;  // a reference is written to be plain, and not quick

class LaunchBench : public Bench {
 public:
  LaunchBench(const BenchSetup& setup, const LaunchSpec& spec)
      : setup_(setup),
        spec_(spec),
        worker_({kb::real_path("/proc/self/exe"), std::string(launch_worker_command)},
                kb::current_folder(), Fields(greet).bytes(), setup.spec().place) {
    if (!std::holds_alternative<ReferenceKernel>(spec.reference)) {
      on_host_.emplace(setup, spec, reference_patience * limit_);
    }
  }

  std::string identity(const Trial& trial) override {
    return on_host_ ? on_host_->identity(trial.shape) : trial.reference->id;
  }

  Answer start(const Trial& trial) override {
    if (shape_ != &trial.shape || !worker_.is_running()) set_up_shape(trial);
    const Answer answer = launch(check_kernel, trial, trial.code, spec_.grid, limit_);
    if (answer.outcome == Outcome::bad_shape) throw kb::Error(answer.text);
    return answer;
  }

  Answer sample() override { return worker_.ask(Fields(time_kernel).bytes(), limit_); }
  Answer finish() override { return worker_.ask(Fields(check_again).bytes(), limit_); }

 private:
  void set_up_shape(const Trial& trial) {
    if (shape_ != &trial.shape) {
      std::vector<Array> arrays = make_arrays(spec_, trial.shape.scope);
      if (on_host_) on_host_->compute(trial, arrays);
      arrays_ = Fields(set_arrays);
      for (const Array& array : arrays) array.write(arrays_);
      shape_ = &trial.shape;
    }
    const kb::Seconds limit = reference_patience * limit_;
    Answer answer = worker_.ask(arrays_.bytes(), limit);
    const auto* const kernel = std::get_if<ReferenceKernel>(&spec_.reference);
    if (kernel != nullptr && answer.ok()) {
      answer = launch(run_reference, trial, *trial.reference, kernel->grid, limit);
    }
    if (answer.outcome == Outcome::bad_shape) throw kb::Error(answer.text);
    if (!answer.ok()) throw kb::Error("the reference failed: " + answer.text);
  }

  Answer launch(LaunchRequest kind, const Trial& trial, const Code& code, const GridSpec& grid,
                kb::Seconds limit) {
    Launch launch = {write_trial_bundle(setup_, trial, code), code.kernel.object,
                     code.kernel.symbol};
    try {
      launch.config = make_config(grid, trial.scope);
      launch.arguments = make_arguments(spec_, trial.scope);
    } catch (const kb::Error& error) {
      return {Outcome::failed, error.what()};
    }
    // As in a server, the kernel gets at least what it declares.
    const auto& settings = code.kernel.settings;
    if (const auto declared = settings.find("dynamic_lds_bytes"); declared != settings.end()) {
      uint32_t& bytes = launch.config.dynamic_lds_bytes;
      bytes = std::max(bytes, kb::parse_integer<uint32_t>(declared->second).value_or(0));
    }
    Fields request(kind);
    launch.write(request);
    return worker_.ask(request.bytes(), limit);
  }

  const BenchSetup& setup_;
  const LaunchSpec& spec_;
  kb::Seconds limit_ = setup_.spec().timeout;
  Worker worker_;
  std::optional<HostReference> on_host_;
  const Shape* shape_ = nullptr;
  Fields arrays_;  // the request that sets up that shape, for a worker that starts again
};

}  // namespace

std::unique_ptr<Bench> make_launch_bench(const BenchSetup& setup, const LaunchSpec& spec) {
  return std::make_unique<LaunchBench>(setup, spec);
}

}  // namespace aot
