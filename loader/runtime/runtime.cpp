#include "loader/runtime/runtime.h"

#include <unistd.h>

#include "loader/runtime/cuda.h"
#include "loader/runtime/hip.h"
#include "support/text.h"

namespace kb {
namespace {

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

// A sandbox may pass on the device and not the module's entry in sysfs.
bool has_nvidia_driver() {
  return exists(sysfs_root() + "/module/nvidia") || exists(sysfs_root() + "/../dev/nvidiactl");
}

std::unique_ptr<Runtime> open_runtime() {
  if (prefers_cuda()) return open_cuda();
  try {
    return open_hip();
  } catch (const Error&) {
    // Such as an NVIDIA card beside the graphics of an AMD processor, with no ROCm.
    if (environment("KBUNDLE_HIP_LIBRARY") || !has_nvidia_driver()) throw;
    return open_cuda();
  }
}

}  // namespace

std::string sysfs_root() { return environment("KBUNDLE_SYSFS").value_or("/sys"); }

bool prefers_cuda() {
  if (environment("KBUNDLE_HIP_LIBRARY")) return false;
  if (environment("KBUNDLE_CUDA_LIBRARY")) return true;
  if (!has_nvidia_driver() || SharedLibrary::is_loaded("libamdhip64")) return false;
  // The stem also fits libcudart, which a program loads long before the driver.
  return SharedLibrary::is_loaded("libcuda") || !exists(sysfs_root() + "/class/kfd");
}

const Runtime& runtime() {
  // Never destroyed, since a bundle may be closed by another library's static destructor.
  static constinit union Holder {
    constexpr Holder() : lazy() {}
    ~Holder() {}
    Lazy<Runtime> lazy;
  } holder;
  return holder.lazy.get(open_runtime);
}

}  // namespace kb
