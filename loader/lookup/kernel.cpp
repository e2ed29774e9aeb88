#include "loader/lookup/kernel.h"

#include <array>
#include <cstring>

#include "support/error.h"
#include "support/text.h"

namespace kb {

using std::to_string;

namespace {

constexpr size_t max_stack_arguments = 4096;  // bytes
constexpr size_t max_stack_parameters = 512;

// Settings are free text, so one that is no size declares nothing.
uint32_t declared_lds_bytes(const KernelRecord& record) {
  const size_t setting = record.position_of("dynamic_lds_bytes");
  if (setting == record.settings.size()) return 0;
  return parse_integer<uint32_t>(record.settings[setting].second).value_or(0);
}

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

bool is_plain(const kb_launch_options& options) {
  uint64_t bits = options.flags;
  for (const uint32_t blocks : options.cluster) bits |= blocks;
  for (const uint64_t word : options.reserved) bits |= word;
  return bits == 0;
}

std::string show(std::span<const uint32_t, 3> extent) {
  return join(extent, "x", [](uint32_t size) { return to_string(size); });
}

// HIP's cooperative launch takes no buffer, and its extended one may drop it.
void launch_by_addresses(const Function& function, const kb_launch_config& config,
                         const kb_launch_options& options, Bytes arguments) {
  const std::vector<kb_parameter>& parameters = function.signature->parameters;
  std::array<const void*, max_stack_parameters> on_stack;
  std::vector<const void*> on_heap(parameters.size() > on_stack.size() ? parameters.size() : 0);
  const void** const addresses = on_heap.empty() ? on_stack.data() : on_heap.data();
  for (size_t i = 0; i < parameters.size(); ++i) {
    addresses[i] = std::to_address(arguments.begin() + parameters[i].offset);
  }
  runtime().launch_with(function.handle, config, options, parameters.empty() ? nullptr : addresses);
}

}  // namespace

Kernel::Kernel(Modules& modules, KernelRecord record, std::string arch)
    : modules_(modules),
      record_(std::move(record)),
      arch_(std::move(arch)),
      lds_bytes_(declared_lds_bytes(record_)) {}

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
      throw Error(quote(record_.name) + " was looked up for " + printable(arch_) +
                  ", but the active device is " + gpu.str());
    }
    return std::make_unique<Function>(
        modules_.find_function(device, record_.object, record_.symbol));
  });
}

ModuleSet Kernel::preload() const {
  ModuleSet modules;
  if (!is_external() && record_.symbol != several_kernels) modules.insert(load().module);
  for (const std::string_view object : record_.unit_objects) {
    modules.merge(modules_.load_all(runtime().active_device(), object));
  }
  return modules;
}

[[gnu::always_inline]] inline void Kernel::check_and_launch(const Function& function,
                                                            const kb_launch_config& config,
                                                            const kb_launch_options* options,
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
  if (options == nullptr && config.dynamic_lds_bytes >= lds_bytes_) {
    runtime().launch(function.handle, config, arguments);
  } else {
    launch_adjusted(function, config, options, arguments);
  }
}

void Kernel::launch(const kb_launch_config& config, const kb_launch_options* options,
                    std::span<const kb_argument> arguments) const {
  const Function& function = load();
  const Signature& signature = *function.signature;
  if (arguments.size() != signature.parameters.size()) {
    refuse("it takes " + to_string(signature.parameters.size()) + " arguments, not " +
           to_string(arguments.size()));
  }
  if (options != nullptr && options->types != nullptr) check_types(function, options->types);
  alignas(16) std::array<char, max_stack_arguments> packed;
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
  check_and_launch(function, config, options, {packed.data(), signature.packed_size});
}

void Kernel::launch_packed(const kb_launch_config& config, const kb_launch_options* options,
                           Bytes arguments) const {
  const Function& function = load();
  const uint32_t needed = function.signature->packed_size;
  if (arguments.size() >= needed) {
    check_and_launch(function, config, options, arguments.substr(0, needed));
    return;
  }
  // HIP 7 pads with zeros, and AITER's launchers rely on that. HIP 6 would read past the buffer.
  alignas(16) std::array<char, max_stack_arguments> on_stack;
  std::vector<char> on_heap(needed > on_stack.size() ? needed : 0);
  char* const padded = on_heap.empty() ? on_stack.data() : on_heap.data();
  explicit_bzero(padded + arguments.size(), needed - arguments.size());
  arguments.copy(padded, arguments.size());
  check_and_launch(function, config, options, {padded, needed});
}

// An address may be held in an integer, so those two are not told apart.
void Kernel::check_types(const Function& function, const kb_type* given) const {
  for (size_t i = 0; i < function.types.size(); ++i) {
    if (given[i] == KB_TYPE_UNKNOWN || function.types[i] == KB_TYPE_UNKNOWN) continue;
    const bool takes_float = function.types[i] == KB_TYPE_FLOAT;
    if (takes_float == (given[i] == KB_TYPE_FLOAT)) continue;
    refuse("argument " + to_string(i) +
           (takes_float ? " is not a float, and its parameter is one"
                        : " is a float, and its parameter is not"));
  }
}

void Kernel::check_options(const Signature& signature, const kb_launch_config& config,
                           const kb_launch_options& options) const {
  if ((options.flags & ~uint32_t{KB_LAUNCH_COOPERATIVE}) != 0) refuse("a flag is unknown");
  if (std::ranges::any_of(options.reserved, std::identity())) refuse("a reserved option is not 0");
  if (!has_cluster(options)) return;
  for (size_t axis = 0; axis < 3; ++axis) {
    if (options.cluster[axis] == 0 || config.grid[axis] % options.cluster[axis] != 0) {
      refuse("clusters of " + show(options.cluster) + " blocks do not divide its grid of " +
             show(config.grid));
    }
  }
  // HIP would take the kernel's own cluster in place of the one asked for.
  if (signature.cluster[0] != 0 && !std::ranges::equal(signature.cluster, options.cluster)) {
    refuse("it was compiled for clusters of " + show(signature.cluster) + " blocks");
  }
}

// Kept apart, so that a plain launch pays for none of it.
[[gnu::noinline]] void Kernel::launch_adjusted(const Function& function,
                                               const kb_launch_config& asked,
                                               const kb_launch_options* options,
                                               Bytes arguments) const {
  const kb_launch_config config =
      asked.dynamic_lds_bytes >= lds_bytes_ ? asked : with_declared_lds(asked);
  if (options == nullptr || is_plain(*options)) {
    runtime().launch(function.handle, config, arguments);
  } else {
    check_options(*function.signature, config, *options);
    launch_by_addresses(function, config, *options, arguments);
  }
}

// With too little LDS a kernel computes a wrong result, and the GPU reports nothing.
kb_launch_config Kernel::with_declared_lds(kb_launch_config config) const {
  if (config.dynamic_lds_bytes != 0 && !has_logged_lds_.load(std::memory_order_relaxed) &&
      !has_logged_lds_.exchange(true)) {
    modules_.log().write(quote(record_.name) + " declares " + to_string(lds_bytes_) +
                         " bytes of dynamic LDS, and gets them in place of the " +
                         to_string(config.dynamic_lds_bytes) + " that its launch asked for");
  }
  config.dynamic_lds_bytes = lds_bytes_;
  return config;
}

void Kernel::refuse(const std::string& why) const {
  throw Error("cannot launch " + quote(record_.name) + ": " + why);
}

}  // namespace kb
