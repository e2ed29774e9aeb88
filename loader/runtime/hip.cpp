// HIP through dlopen. No HIP header is used, because one binary must serve every version, and they
// disagree on the layout of hipDeviceProp_t and on some attribute numbers.
#include "loader/runtime/hip.h"

#include <fcntl.h>

#include <cstdio>

#include "loader/gpu/amdgpu_image.h"
#include "loader/gpu/cubin.h"
#include "loader/runtime/extended_launch.h"
#include "loader/runtime/rocm_install.h"
#include "loader/runtime/shared_library.h"
#include "support/descriptor.h"
#include "support/error.h"
#include "support/load.h"
#include "support/text.h"

namespace kb {
namespace {

// Offsets in hipDeviceProp_t.
struct PropertyLayout {
  size_t arch_name, multiprocessors, pci_domain, pci_bus, pci_device;
};
constexpr PropertyLayout layout_from_hip_6 = {1160, 388, 592, 584, 588};
constexpr PropertyLayout layout_of_hip_5 = {396, 336, 364, 368, 372};

constexpr int hip_out_of_memory = 2;
constexpr int hip_invalid_configuration = 9;
constexpr int physical_multiprocessors_attribute = 10015;

constexpr int hip_version(int major, int minor) { return major * 10'000'000 + minor * 100'000; }

// Unlike parse_gpu, this takes arches and features that are newer than the loader.
TargetId parse_device_name(std::string_view name) {
  const std::vector<std::string_view> fields = split(name, ":");
  const auto feature = [&](std::string_view on, std::string_view off) {
    if (std::ranges::count(fields, on) != 0) return Feature::on;
    return std::ranges::count(fields, off) != 0 ? Feature::off : Feature::any;
  };
  return {std::string(fields[0]), feature("sramecc+", "sramecc-"), feature("xnack+", "xnack-")};
}

// On RDNA, HIP counts workgroup processors of two CUs each. Tables count CUs, as rocminfo does.
bool counts_workgroup_processors(std::string_view arch) {
  if (wave_size(arch) != 32 || arch.starts_with("gfx125")) return false;
  const std::string mode = environment("GPU_ENABLE_WGP_MODE").value_or("1");
  return mode == "true" || parse_integer<int>(mode).value_or(0) != 0;
}

// Clusters came with gfx1250. An arch that is newer than the loader is left to HIP.
bool lacks_clusters(std::string_view arch) {
  return std::ranges::any_of(std::array{"gfx9", "gfx10", "gfx11", "gfx120"},
                             [&](const char* family) { return arch.starts_with(family); });
}

uint32_t chip_from_sysfs(unsigned domain, unsigned bus, unsigned device) {
  std::array<char, 64> text{};
  std::snprintf(text.data(), text.size(), "/bus/pci/devices/%04x:%02x:%02x.0/device", domain, bus,
                device);
  const Descriptor file(open((sysfs_root() + text.data()).c_str(), O_RDONLY | O_CLOEXEC));
  const ssize_t size = file ? read(file.get(), text.data(), text.size()) : 0;
  if (size < 2) return 0;
  return parse_integer<uint16_t>(trim(Bytes(text.data(), size).substr(2)), 16).value_or(0);
}

class Hip final : public Runtime {
 public:
  Hip() {
    if (get_version_.address == nullptr || !succeeded(get_version_.address(&version_)))
      version_ = 0;
  }

  const SharedLibrary& library() const override { return library_; }

  std::string description() const override {
    return "HIP " + std::to_string(version_ / hip_version(1, 0)) + "." +
           std::to_string(version_ / hip_version(0, 1) % 100) + " (" + printable(library_.path()) +
           ")";
  }

  size_t device_count() const override {
    int count = 0;
    call(KB_NO_DEVICE, get_device_count_, &count);
    return count;
  }

  size_t active_device() const override {
    int device = -1;
    call(KB_NO_DEVICE, get_device_, &device);
    return checked_device(device);
  }

  const Gpu& gpu(size_t device) const override {
    return gpus_.at(device).get(
        [&] { return std::make_unique<Gpu>(probe(static_cast<int>(device))); });
  }

  std::vector<Signature> inspect(Bytes image) const override { return read_amdgpu_kernels(image); }

  std::optional<Incompatibility> incompatibility(Bytes image) const override {
    if (is_cubin(image)) return std::nullopt;
    const unsigned version = amdgpu_code_object_version(image);
    const unsigned newest = version_ >= hip_version(6, 3)   ? 6
                            : version_ >= hip_version(5, 3) ? 5
                                                            : 4;
    if (version_ == 0 || version <= newest || version_ >= hip_version(8, 0)) return std::nullopt;
    return Incompatibility{
        "code object v" + std::to_string(version) + " is too new for " + description(),
        "upgrade ROCm, or compile with -mcode-object-version=" + std::to_string(newest)};
  }

  bool counts_threads_in_32_bits() const override { return true; }

  void* load_module(Bytes image) const override {
    void* module = nullptr;
    call(KB_RUNTIME_ERROR, load_module_, &module, static_cast<const void*>(image.data()));
    return module;
  }

  bool unload_module(void* module) const noexcept override {
    return unload_module_.address != nullptr && succeeded(unload_module_.address(module));
  }

  void* find_function(void* module, const std::string& symbol) const override {
    void* function = nullptr;
    call(KB_RUNTIME_ERROR, get_function_, &function, module, symbol.c_str());
    return function;
  }

  void launch(void* function, const kb_launch_config& config, Bytes arguments) const override {
    // HIP's marks for a buffer, its size, and the end of the list; CUDA ends it with 0.
    size_t size = arguments.size();
    std::array<uintptr_t, 5> extra = {1, reinterpret_cast<uintptr_t>(arguments.data()), 2,
                                      reinterpret_cast<uintptr_t>(&size), 3};
    call(KB_RUNTIME_ERROR, launch_, function, config.grid[0], config.grid[1], config.grid[2],
         config.block[0], config.block[1], config.block[2], config.dynamic_lds_bytes, config.stream,
         nullptr, reinterpret_cast<void**>(extra.data()));
  }

  void launch_with(void* function, const kb_launch_config& config, const kb_launch_options& options,
                   const void** arguments) const override {
    if (has_cluster(options)) {
      launch_clusters(function, config, options, arguments);
      return;
    }
    if (launch_cooperative_.address == nullptr) {
      throw Error(KB_RUNTIME_ERROR,
                  "a cooperative launch needs HIP 5.5 or later, and this is " + description());
    }
    if (version_ < hip_version(7, 1)) refuse_capture("cooperative", "7.1", config.stream);
    call(KB_RUNTIME_ERROR, launch_cooperative_, function, config.grid[0], config.grid[1],
         config.grid[2], config.block[0], config.block[1], config.block[2],
         config.dynamic_lds_bytes, config.stream, arguments);
  }

  kb_global find_global(void* module, const std::string& symbol) const override {
    kb_global global{};
    call(KB_RUNTIME_ERROR, get_global_, &global.address, &global.size, module, symbol.c_str());
    return global;
  }

  bool is_capturing(void* stream) const override {
    int status = 0;
    call(KB_RUNTIME_ERROR, is_capturing_, stream, &status);
    return status != 0;
  }

  void copy_to_device(void* to, Bytes from, void* stream) const override {
    call(KB_RUNTIME_ERROR, copy_to_device_, to, from.data(), from.size(), stream);
    call(KB_RUNTIME_ERROR, synchronize_, stream);
  }

  void copy_from_device(std::span<char> to, const void* from, void* stream) const override {
    call(KB_RUNTIME_ERROR, copy_from_device_, to.data(), from, to.size(), stream);
    call(KB_RUNTIME_ERROR, synchronize_, stream);
  }

 private:
  template <typename... Parameters>
  using Function = LibraryFunction<Parameters...>;

  // An older HIP would run the kernel at once, and leave it out of the graph.
  void refuse_capture(const char* kind, const char* needed, void* stream) const {
    if (!is_capturing(stream)) return;
    throw Error(KB_RUNTIME_ERROR, "capturing a " + std::string(kind) + " launch needs HIP " +
                                      needed + " or later, and this is " + description());
  }

  // HIP drops the cluster of a cooperative launch, and keeps each of its sizes in a byte.
  void launch_clusters(void* function, const kb_launch_config& config,
                       const kb_launch_options& options, const void** arguments) const {
    if (is_cooperative(options)) throw Error("HIP has no cooperative launch with clusters");
    if (std::ranges::max(options.cluster) > UINT8_MAX) {
      throw Error("HIP has no clusters of more than 255 blocks along one axis");
    }
    if (const std::string& arch = gpu(active_device()).id.arch; lacks_clusters(arch)) {
      throw Error("a cluster launch needs gfx1250 or later, and the active device is " + arch);
    }
    if (launch_extended_.address == nullptr) {
      throw Error(KB_RUNTIME_ERROR, "a cluster launch needs " + std::string(launch_extended_.name) +
                                        ", which " + description() + " lacks");
    }
    if (version_ < hip_version(7, 15)) refuse_capture("cluster", "7.15", config.stream);
    const ExtendedLaunch launch(config, options);
    const int code = launch_extended_.address(&launch, function, arguments, nullptr);
    if (succeeded(code)) return;
    // HIP 7.1 has the call and not the attribute. It then launches nothing, and gives this code.
    const bool may_be_unknown = code == hip_invalid_configuration;
    fail(KB_RUNTIME_ERROR,
         (may_be_unknown ? "this HIP may have no cluster launch: " : "") +
             std::string(launch_extended_.name),
         code);
  }

  template <typename Callee, typename... Arguments>
  void call(kb_status failure, const Callee& function, Arguments... arguments) const {
    if (function.address == nullptr) {
      throw Error(KB_NO_RUNTIME, library_.path(),
                  "not a HIP library: it has no " + std::string(function.name));
    }
    if (const int code = function.address(arguments...); !succeeded(code))
      fail(failure, function.name, code);
  }

  // HIP keeps a failure for hipGetLastError, where PyTorch would take it for its next kernel's.
  bool succeeded(int code) const {
    if (code != 0 && get_last_error_.address != nullptr) get_last_error_.address();
    return code == 0;
  }

  [[noreturn]] void fail(kb_status status, const std::string& function, int code) const {
    const char* const name = error_name_ != nullptr ? error_name_(code) : nullptr;
    const std::string cause = function + " failed with " + (name != nullptr ? name : "error") +
                              " (" + std::to_string(code) + ") in " + description();
    // With no GPU, HIP 6 answers 100 (no device), and HIP 5 answers 101 (invalid device).
    if (status == KB_NO_DEVICE && (code == 100 || code == 101)) {
      throw Error(KB_NO_DEVICE, "there is no device: " + cause);
    }
    throw Error(code == hip_out_of_memory ? KB_OUT_OF_MEMORY : KB_RUNTIME_ERROR, cause);
  }

  int attribute(int number, int device) const {
    int value = 0;
    if (get_attribute_.address == nullptr) return 0;
    return succeeded(get_attribute_.address(&value, number, device)) ? value : 0;
  }

  Gpu probe(int device) const {
    // From HIP 6 the plain name still fills the old layout.
    const bool is_new = get_properties_r0600_.address != nullptr;
    const PropertyLayout& offsets = is_new ? layout_from_hip_6 : layout_of_hip_5;
    HipProperties properties{};
    call(KB_NO_DEVICE, is_new ? get_properties_r0600_ : get_properties_, &properties, device);
    const auto number = [&](size_t offset) { return load<uint32_t>(&properties.bytes[offset]); };

    Gpu gpu = {.id = properties.target_id(!is_new)};
    // The usual count shrinks under a CU mask. The physical one is what tables are tuned for.
    const int physical = attribute(physical_multiprocessors_attribute, device);
    gpu.cu_count = physical > 0 ? physical : number(offsets.multiprocessors);
    if (counts_workgroup_processors(gpu.id.arch)) gpu.cu_count *= 2;
    if (gpu.id.arch.empty() || gpu.cu_count == 0 || gpu.cu_count > max_cu_count) {
      throw Error(KB_RUNTIME_ERROR, description() + " reports no arch or CU count for its device");
    }

    gpu.chip = chip_from_sysfs(number(offsets.pci_domain), number(offsets.pci_bus),
                               number(offsets.pci_device));
    // The attribute came in 7.0 and moved in 7.1, where its old number reads something else. It is
    // never asked for on trial, since in HIP 7 a failure would replace the host's last error.
    if (gpu.chip == 0 && version_ >= hip_version(7, 0)) {
      gpu.chip = attribute(version_ >= hip_version(7, 1) ? 10020 : 10019, device) & 0xffff;
    }
    return gpu;
  }

  SharedLibrary library_{"KBUNDLE_HIP_LIBRARY", "libamdhip64", hip_library_candidates(),
                         named_hip_library()};
  const char* (*error_name_)(int) = library_.find<const char*(int)>("hipGetErrorName");
  Function<> get_last_error_{library_, "hipGetLastError"};
  Function<int*> get_version_{library_, "hipRuntimeGetVersion"};
  Function<int*> get_device_count_{library_, "hipGetDeviceCount"};
  Function<int*> get_device_{library_, "hipGetDevice"};
  Function<void*, int> get_properties_{library_, "hipGetDeviceProperties"};
  Function<void*, int> get_properties_r0600_{library_, "hipGetDevicePropertiesR0600"};
  Function<int*, int, int> get_attribute_{library_, "hipDeviceGetAttribute"};
  Function<void**, const void*> load_module_{library_, "hipModuleLoadData"};
  Function<void*> unload_module_{library_, "hipModuleUnload"};
  Function<void**, void*, const char*> get_function_{library_, "hipModuleGetFunction"};
  Function<void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*,
           void**, void**>
      launch_{library_, "hipModuleLaunchKernel"};
  Function<void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*,
           const void**>
      launch_cooperative_{library_, "hipModuleLaunchCooperativeKernel"};
  Function<const ExtendedLaunch*, void*, const void**, void**> launch_extended_{
      library_, "hipDrvLaunchKernelEx"};
  Function<void**, size_t*, void*, const char*> get_global_{library_, "hipModuleGetGlobal"};
  Function<void*, int*> is_capturing_{library_, "hipStreamIsCapturing"};
  Function<void*, const void*, size_t, void*> copy_to_device_{library_, "hipMemcpyHtoDAsync"};
  Function<void*, const void*, size_t, void*> copy_from_device_{library_, "hipMemcpyDtoHAsync"};
  Function<void*> synchronize_{library_, "hipStreamSynchronize"};
  int version_ = 0;
  PerDevice<Gpu> gpus_;
};

}  // namespace

TargetId HipProperties::target_id(bool has_hip_5_layout) const {
  const Bytes name(&bytes[(has_hip_5_layout ? layout_of_hip_5 : layout_from_hip_6).arch_name], 255);
  return parse_device_name(name.substr(0, name.find('\0')));
}

std::unique_ptr<Runtime> open_hip() { return std::make_unique<Hip>(); }

}  // namespace kb
