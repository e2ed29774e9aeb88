#include "loader/lookup/kernel.h"

#include <array>
#include <cstring>

#include "support/error.h"

namespace kb {

using std::to_string;

namespace {

// Nearly every argument has 4 or 8 bytes, and a copy of a known size needs no call.
void copy_argument(char* to, const kb_argument& argument) {
  if (argument.size == 8) {
    std::memcpy(to, argument.data, 8);
  } else if (argument.size == 4) {
    std::memcpy(to, argument.data, 4);
  } else {
    std::memcpy(to, argument.data, argument.size);
  }
}

}  // namespace

const Function& Kernel::load() const {
  if (is_external()) {
    throw Error(KB_EXTERNAL_KERNEL,
                quote(record_.name) + " is external: the bundle has no code for it");
  }
  const size_t device = runtime().active_device();
  return functions_[device].get([&] {
    if (!record_.unit_objects.empty() && record_.symbol == several_kernels) {
      throw Error(quote(record_.name) +
                  " is a unit of several kernels: take one by its object and its symbol");
    }
    const Gpu& gpu = runtime().gpu(device);
    if (!arch_.empty() && !suitability({arch_}, gpu.id)) {
      throw Error(quote(record_.name) + " was looked up for " + arch_ +
                  ", but the active device is " + gpu.str());
    }
    return std::make_unique<Function>(
        modules_.find_function(device, record_.object, record_.symbol));
  });
}

void Kernel::preload() const {
  if (!is_external() && record_.symbol != several_kernels) load();
  for (const std::string_view object : record_.unit_objects) {
    modules_.load_all(runtime().active_device(), object);
  }
}

void Kernel::launch(const kb_launch_config& config, std::span<const kb_argument> arguments) const {
  const Function& function = load();
  const Signature& signature = *function.signature;
  if (arguments.size() != signature.parameters.size()) {
    refuse("it takes " + to_string(signature.parameters.size()) + " arguments, not " +
           to_string(arguments.size()));
  }
  alignas(16) std::array<char, 4096> packed;
  if (signature.packed_size > packed.size()) {
    refuse("its arguments take more than 4096 bytes, so pass them packed");
  }
  // GCC turns a memset of a bounded size into `rep stos`, which is slow to start.
  explicit_bzero(packed.data(), signature.packed_size);
  for (size_t i = 0; i < arguments.size(); ++i) {
    const kb_parameter& parameter = signature.parameters[i];
    if (arguments[i].size != parameter.size) {
      refuse("argument " + to_string(i) + " takes " + to_string(parameter.size) + " bytes, not " +
             to_string(arguments[i].size));
    }
    if (arguments[i].data == nullptr) refuse("argument " + to_string(i) + " has no data");
    copy_argument(packed.data() + parameter.offset, arguments[i]);
  }
  check_and_launch(function, config, {packed.data(), signature.packed_size});
}

void Kernel::launch_packed(const kb_launch_config& config, Bytes arguments) const {
  // HIP 6 would read past a short buffer, and HIP 7 would leave out what does not fit.
  const Function& function = load();
  const uint32_t needed = function.signature->packed_size;
  if (arguments.size() < needed) {
    refuse("its arguments take " + to_string(needed) + " bytes, not " +
           to_string(arguments.size()));
  }
  check_and_launch(function, config, arguments.substr(0, needed));
}

void Kernel::check_and_launch(const Function& function, const kb_launch_config& config,
                              Bytes arguments) const {
  if (config.reserved != 0) refuse("the reserved field is not 0");
  const uint64_t limit = function.signature->max_block_threads;
  uint64_t threads = 1;
  for (size_t axis = 0; axis < 3; ++axis) {
    const uint64_t extent = uint64_t{config.grid[axis]} * config.block[axis];
    if (extent == 0) refuse("its grid or block has a size of 0");
    if (extent > UINT32_MAX && runtime().counts_threads_in_32_bits()) {
      refuse("its grid has 2^32 threads or more along one axis");
    }
    threads *= config.block[axis];
    if (limit != 0 && threads > limit) {
      refuse("it was compiled for blocks of at most " + to_string(limit) + " threads");
    }
  }
  runtime().launch(function.handle, config, arguments);
}

void Kernel::refuse(const std::string& why) const {
  throw Error("cannot launch " + quote(record_.name) + ": " + why);
}

}  // namespace kb
