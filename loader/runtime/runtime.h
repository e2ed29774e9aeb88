#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <kbundle/kbundle.h>

#include "loader/gpu/signature.h"
#include "loader/gpu/target.h"
#include "loader/runtime/shared_library.h"
#include "support/error.h"
#include "support/lazy.h"
#include "support/mapped_file.h"

namespace kb {

constexpr size_t max_devices = 128;

template <typename T>
using PerDevice = std::array<Lazy<T>, max_devices>;

inline size_t checked_device(int device) {
  if (device >= 0 && static_cast<size_t>(device) < max_devices) return device;
  throw Error(KB_RUNTIME_ERROR, "the active device is number " + std::to_string(device) +
                                    ", and the limit is " + std::to_string(max_devices));
}

inline bool has_cluster(const kb_launch_options& options) {
  return (options.cluster[0] | options.cluster[1] | options.cluster[2]) != 0;
}

inline bool is_cooperative(const kb_launch_options& options) {
  return (options.flags & KB_LAUNCH_COOPERATIVE) != 0;
}

// Why a version of a GPU library cannot load some code.
struct Incompatibility {
  std::string cause;
  std::string cure;

  auto operator<=>(const Incompatibility&) const = default;
};

// A vendor's GPU library, opened at run time. Each call throws an Error if the library refuses it.
class Runtime {
 public:
  virtual ~Runtime() = default;

  virtual const SharedLibrary& library() const = 0;
  virtual std::string description() const = 0;  // its name, version and path
  virtual size_t device_count() const = 0;
  virtual size_t active_device() const = 0;  // below max_devices
  virtual const Gpu& gpu(size_t device) const = 0;

  // Checks that the library can be handed `image` safely, and describes its kernels.
  virtual std::vector<Signature> inspect(Bytes image) const = 0;
  virtual std::optional<Incompatibility> incompatibility(Bytes image) const = 0;  // if any is known

  virtual bool counts_threads_in_32_bits() const = 0;  // along each axis of a grid

  // For the active device. The image must stay where it is until the module is unloaded.
  virtual void* load_module(Bytes image) const = 0;
  virtual bool unload_module(void* module) const noexcept = 0;
  virtual void* find_function(void* module, const std::string& symbol) const = 0;
  virtual void launch(void* function, const kb_launch_config& config, Bytes arguments) const = 0;

  // A cooperative or a cluster launch, or else an Error. It takes each argument's address.
  virtual void launch_with(void* function, const kb_launch_config& config,
                           const kb_launch_options& options, const void** arguments) const = 0;

  virtual kb_global find_global(void* module, const std::string& symbol) const = 0;
  virtual bool is_capturing(void* stream) const = 0;

  // Both take their turn on the stream, and wait for it.
  virtual void copy_to_device(void* to, Bytes from, void* stream) const = 0;
  virtual void copy_from_device(std::span<char> to, const void* from, void* stream) const = 0;
};

// Where sysfs is mounted: KBUNDLE_SYSFS, or else /sys.
std::string sysfs_root();

// Whether the process is to use CUDA and not HIP. It opens neither.
bool prefers_cuda();

// The process's runtime, which is opened on first use and never closed. Throws KB_NO_RUNTIME.
const Runtime& runtime();

}  // namespace kb
