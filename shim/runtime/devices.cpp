#include "shim/runtime/devices.h"

#include <dlfcn.h>

#include "loader/runtime/hip.h"

namespace shim {
namespace {

constexpr int cuda_major_attribute = 75;
constexpr int cuda_minor_attribute = 76;

template <typename Function>
bool bind(Function*& function, Word address) {
  function = as_pointer<Function>(address);
  return address != 0;
}

}  // namespace

Devices::Devices(const LoadedFile& file, Vendor vendor) : vendor_(vendor) {
  if (vendor != Vendor::hip) return;
  bind(hip_get_count_, file.find_function("hipGetDeviceCount"));
  bind(hip_get_device_, file.find_function("hipGetDevice"));
  is_hip_5_ = !bind(hip_get_properties_, file.find_function("hipGetDevicePropertiesR0600"));
  if (is_hip_5_) bind(hip_get_properties_, file.find_function("hipGetDeviceProperties"));
}

const std::vector<kb::TargetId>& Devices::visible() const { return list().ids; }

std::optional<size_t> Devices::active() const {
  // A thread with no CUDA context yet is about to get the first device's.
  int device = 0;
  const bool is_known = list().get_active(&device) == 0 || vendor_ == Vendor::cuda;
  return is_known ? std::optional<size_t>(device) : std::nullopt;
}

const Devices::List& Devices::list() const {
  return list_.get(
      [&] { return std::make_unique<List>(vendor_ == Vendor::hip ? ask_hip() : ask_cuda()); });
}

Devices::List Devices::ask_hip() const {
  int count = 0;
  if (hip_get_count_ == nullptr || hip_get_device_ == nullptr || hip_get_properties_ == nullptr ||
      hip_get_count_(&count) != 0) {
    return {};
  }
  List list = {.get_active = hip_get_device_};
  for (int device = 0; device < count; ++device) {
    kb::HipProperties properties{};
    if (hip_get_properties_(&properties, device) != 0) return {};
    list.ids.push_back(properties.target_id(is_hip_5_));
  }
  return list;
}

// By the driver, since a static cudart cannot be asked.
Devices::List Devices::ask_cuda() {
  void* const driver = dlopen("libcuda.so.1", RTLD_LAZY);
  const auto find = [&](auto& function, const char* name) {
    return bind(function, as_word(dlsym(driver, name)));
  };
  int (*init)(unsigned) = nullptr;
  int (*get_count)(int*) = nullptr;
  int (*get_attribute)(int*, int, int) = nullptr;
  List list;
  int count = 0;
  if (driver == nullptr || !find(init, "cuInit") || !find(get_count, "cuDeviceGetCount") ||
      !find(get_attribute, "cuDeviceGetAttribute") || !find(list.get_active, "cuCtxGetDevice") ||
      init(0) != 0 || get_count(&count) != 0) {
    dlerror();
    return {};
  }
  for (int device = 0; device < count; ++device) {
    int major = 0;
    int minor = 0;
    if (get_attribute(&major, cuda_major_attribute, device) != 0 ||
        get_attribute(&minor, cuda_minor_attribute, device) != 0) {
      return {};
    }
    list.ids.push_back({"sm_" + std::to_string(major * 10 + minor)});
  }
  return list;
}

}  // namespace shim
