// The CUDA driver through dlopen, with no CUDA header. The driver has a current context where HIP
// has a current device. A thread with none is treated as the CUDA runtime treats it: its device is
// 0, and it is given that device's primary context once it needs one.
#include "loader/runtime/cuda.h"

#include "loader/gpu/cubin.h"
#include "loader/runtime/extended_launch.h"
#include "loader/runtime/shared_library.h"
#include "support/error.h"

namespace kb {
namespace {

enum Result : int {
  out_of_memory = 2,
  not_initialized = 3,
  stub_library = 34,
  no_device = 100,
  invalid_context = 201,
};

enum DeviceAttribute : int {
  multiprocessor_count = 16,
  capability_major = 75,
  capability_minor = 76,
  max_shared_bytes = 97,
  supports_clusters = 120,
};

enum FunctionAttribute : int {
  static_shared_bytes = 1,
  max_dynamic_shared_bytes = 8,
  allows_large_clusters = 14,
};

constexpr uint64_t portable_cluster_blocks = 8;

struct Module {
  void* context = nullptr;
  void* handle = nullptr;
};

class Cuda final : public Runtime {
 public:
  Cuda() {
    if (get_version_.address != nullptr) get_version_.address(&version_);
  }

  const SharedLibrary& library() const override { return library_; }

  std::string description() const override {
    return "CUDA driver " + std::to_string(version_ / 1000) + "." +
           std::to_string(version_ / 10 % 100) + " (" + printable(library_.path()) + ")";
  }

  size_t device_count() const override {
    int count = 0;
    call(init_, 0U);
    call(get_device_count_, &count);
    return count;
  }

  size_t active_device() const override {
    int device = 0;
    const int code = attempt(get_device_, &device);
    if (code == not_initialized || code == stub_library) {
      call(init_, 0U);
    } else if (code != 0 && code != invalid_context) {
      fail(get_device_.name, code);
    }
    return checked_device(code == 0 ? device : 0);
  }

  const Gpu& gpu(size_t device) const override {
    return gpus_.at(device).get([&] {
      call(init_, 0U);
      const int capability =
          10 * attribute(capability_major, device) + attribute(capability_minor, device);
      return std::make_unique<Gpu>(
          Gpu{.id = {"sm_" + std::to_string(capability)},
              .cu_count = static_cast<uint32_t>(attribute(multiprocessor_count, device))});
    });
  }

  std::vector<Signature> inspect(Bytes image) const override {
    std::vector<Signature> signatures;
    for (Cubin::Kernel& kernel : read_cubin(image).kernels) {
      signatures.push_back(std::move(kernel.signature));
    }
    return signatures;
  }

  // A driver loads what any toolkit of its own major version, or an older one, has compiled.
  std::optional<Incompatibility> incompatibility(Bytes image) const override {
    const int toolkit = is_cubin(image) ? read_cubin(image).toolkit_major() : 0;
    if (version_ == 0 || toolkit <= version_ / 1000) return std::nullopt;
    return Incompatibility{
        "code from CUDA " + std::to_string(toolkit) + " is too new for " + description(),
        "upgrade the driver, or compile with CUDA " + std::to_string(version_ / 1000)};
  }

  bool counts_threads_in_32_bits() const override { return false; }

  void* load_module(Bytes image) const override {
    auto module = std::make_unique<Module>(Module{.context = need_context()});
    call(load_module_, &module->handle, static_cast<const void*>(image.data()));
    return module.release();
  }

  bool unload_module(void* loaded) const noexcept override {
    const std::unique_ptr<Module> module(static_cast<Module*>(loaded));
    if (!push_context_.address || !unload_module_.address || !pop_context_.address) return false;
    if (push_context_.address(module->context) != 0) return false;
    const bool is_unloaded = unload_module_.address(module->handle) == 0;
    pop_context_.address(&module->context);
    return is_unloaded;
  }

  void* find_function(void* module, const std::string& symbol) const override {
    need_context();
    void* function = nullptr;
    call(get_function_, &function, static_cast<Module*>(module)->handle, symbol.c_str());
    // Dynamic shared memory stops at 48 KiB unless the function asks for more. HIP has no such
    // step.
    int taken = 0;
    call(get_function_attribute_, &taken, static_shared_bytes, function);
    call(set_function_attribute_, function, max_dynamic_shared_bytes,
         attribute(max_shared_bytes, active_device()) - taken);
    return function;
  }

  void launch(void* function, const kb_launch_config& config, Bytes arguments) const override {
    // The marks for a buffer, its size, and the end of the list.
    size_t size = arguments.size();
    std::array<uintptr_t, 5> extra = {1, reinterpret_cast<uintptr_t>(arguments.data()), 2,
                                      reinterpret_cast<uintptr_t>(&size), 0};
    const auto start = [&] {
      return attempt(launch_, function, config.grid[0], config.grid[1], config.grid[2],
                     config.block[0], config.block[1], config.block[2], config.dynamic_lds_bytes,
                     config.stream, nullptr,
                     size != 0 ? reinterpret_cast<void**>(extra.data()) : nullptr);
    };
    int code = start();
    // Another thread loaded the kernel, and this one has yet to use the GPU.
    if (code == invalid_context) {
      need_context();
      code = start();
    }
    if (code != 0) fail(launch_.name, code);
  }

  void launch_with(void* function, const kb_launch_config& config, const kb_launch_options& options,
                   const void** arguments) const override {
    if (launch_extended_.address == nullptr) {
      throw Error(
          KB_RUNTIME_ERROR,
          "a cooperative or cluster launch needs CUDA 11.8 or later, and this is " + description());
    }
    need_context();
    if (has_cluster(options)) prepare_clusters(function, options);
    const ExtendedLaunch launch(config, options);
    call(launch_extended_, &launch, function, arguments, nullptr);
  }

  kb_global find_global(void* module, const std::string& symbol) const override {
    need_context();
    kb_global global{};
    call(get_global_, &global.address, &global.size, static_cast<Module*>(module)->handle,
         symbol.c_str());
    return global;
  }

  bool is_capturing(void* stream) const override {
    need_context();
    int status = 0;
    call(is_capturing_, stream, &status);
    return status != 0;
  }

  void copy_to_device(void* to, Bytes from, void* stream) const override {
    need_context();
    call(copy_to_device_, to, from.data(), from.size(), stream);
    call(synchronize_, stream);
  }

  void copy_from_device(std::span<char> to, const void* from, void* stream) const override {
    need_context();
    call(copy_from_device_, to.data(), from, to.size(), stream);
    call(synchronize_, stream);
  }

 private:
  template <typename... Parameters>
  using Function = LibraryFunction<Parameters...>;

  template <typename Callee, typename... Arguments>
  int attempt(const Callee& function, Arguments... arguments) const {
    if (function.address == nullptr) {
      throw Error(KB_NO_RUNTIME, library_.path(),
                  "not a CUDA driver: it has no " + std::string(function.name));
    }
    return function.address(arguments...);
  }

  template <typename Callee, typename... Arguments>
  void call(const Callee& function, Arguments... arguments) const {
    if (const int code = attempt(function, arguments...); code != 0) fail(function.name, code);
  }

  [[noreturn]] void fail(const std::string& function, int code) const {
    const char* name = nullptr;
    if (get_error_name_.address != nullptr) get_error_name_.address(code, &name);
    const std::string cause = function + " failed with " + (name != nullptr ? name : "error") +
                              " (" + std::to_string(code) + ") in " + description();
    if (code == no_device) throw Error(KB_NO_DEVICE, "there is no device: " + cause);
    if (code == stub_library) {
      throw Error(KB_NO_RUNTIME, "this is the toolkit's stub, and not the driver: " + cause);
    }
    throw Error(code == out_of_memory ? KB_OUT_OF_MEMORY : KB_RUNTIME_ERROR, cause);
  }

  int attribute(DeviceAttribute which, size_t device) const {
    int value = 0;
    call(get_attribute_, &value, which, static_cast<int>(device));
    return value;
  }

  void prepare_clusters(void* function, const kb_launch_options& options) const {
    const size_t device = active_device();
    if (attribute(supports_clusters, device) == 0) {
      throw Error("a cluster launch needs sm_90 or later, and the active device is " +
                  gpu(device).id.arch);
    }
    const auto& [x, y, z] = options.cluster;
    if (uint64_t{x} * y * z > portable_cluster_blocks) {
      call(set_function_attribute_, function, allows_large_clusters, 1);
    }
  }

  // The primary context is never released, since the thread goes on using it.
  void* need_context() const {
    void* context = nullptr;
    call(get_context_, &context);
    if (context != nullptr) return context;
    call(retain_primary_context_, &context, 0);
    call(set_context_, context);
    return context;
  }

  SharedLibrary library_{"KBUNDLE_CUDA_LIBRARY", "libcuda.so", {"libcuda.so.1"}};
  Function<int, const char**> get_error_name_{library_, "cuGetErrorName"};
  Function<int*> get_version_{library_, "cuDriverGetVersion"};
  Function<unsigned> init_{library_, "cuInit"};
  Function<int*> get_device_count_{library_, "cuDeviceGetCount"};
  Function<int*, int, int> get_attribute_{library_, "cuDeviceGetAttribute"};
  Function<int*> get_device_{library_, "cuCtxGetDevice"};
  Function<void**> get_context_{library_, "cuCtxGetCurrent"};
  Function<void*> set_context_{library_, "cuCtxSetCurrent"};
  Function<void*> push_context_{library_, "cuCtxPushCurrent_v2"};
  Function<void**> pop_context_{library_, "cuCtxPopCurrent_v2"};
  Function<void**, int> retain_primary_context_{library_, "cuDevicePrimaryCtxRetain"};
  Function<void**, const void*> load_module_{library_, "cuModuleLoadData"};
  Function<void*> unload_module_{library_, "cuModuleUnload"};
  Function<void**, void*, const char*> get_function_{library_, "cuModuleGetFunction"};
  Function<int*, int, void*> get_function_attribute_{library_, "cuFuncGetAttribute"};
  Function<void*, int, int> set_function_attribute_{library_, "cuFuncSetAttribute"};
  Function<void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*,
           void**, void**>
      launch_{library_, "cuLaunchKernel"};
  Function<const ExtendedLaunch*, void*, const void**, void**> launch_extended_{library_,
                                                                                "cuLaunchKernelEx"};
  Function<void**, size_t*, void*, const char*> get_global_{library_, "cuModuleGetGlobal_v2"};
  Function<void*, int*> is_capturing_{library_, "cuStreamIsCapturing"};
  Function<void*, const void*, size_t, void*> copy_to_device_{library_, "cuMemcpyHtoDAsync_v2"};
  Function<void*, const void*, size_t, void*> copy_from_device_{library_, "cuMemcpyDtoHAsync_v2"};
  Function<void*> synchronize_{library_, "cuStreamSynchronize"};
  int version_ = 0;
  PerDevice<Gpu> gpus_;
};

}  // namespace

std::unique_ptr<Runtime> open_cuda() { return std::make_unique<Cuda>(); }

}  // namespace kb
