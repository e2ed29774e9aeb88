#include "loader/lookup/modules.h"

#include <unistd.h>

#include <algorithm>

#include "loader/gpu/mangling.h"
#include "support/error.h"
#include "support/locks.h"

namespace kb {
namespace {

// Null if there is no such kernel.
const Signature* find_signature(const std::vector<Signature>& kernels, std::string_view symbol) {
  if (symbol.empty()) {
    if (kernels.size() == 1) return &kernels.front();
    throw Error("it has " + std::to_string(kernels.size()) + " kernels, so name one");
  }
  const auto found = std::ranges::find(kernels, symbol, &Signature::symbol);
  return found != kernels.end() ? &*found : nullptr;
}

std::string describe(std::string_view object, size_t device) {
  return quote(object) + " on device " + std::to_string(device) + " (" +
         runtime().gpu(device).str() + ")";
}

void* load_module(Bytes image) {
  try {
    return runtime().load_module(image);
  } catch (const Error& error) {
    const std::optional<Incompatibility> why = runtime().incompatibility(image);
    if (!why) throw;
    throw Error(error.status(), why->cause + ": " + why->cure + " (" + error.what() + ")");
  }
}

}  // namespace

Modules::~Modules() {
  if (modules_.empty()) return;
  const auto lock = lock_modules();
  for (auto& [key, module] : modules_) {
    // After a fork, the parent's modules are not the child's to unload.
    if (!module || module->handle == nullptr || module->process != getpid()) continue;
    // A module that stays loaded still needs its image.
    if (!runtime().unload_module(module->handle)) std::ignore = module.release();
  }
}

Function Modules::find_function(size_t device, std::string_view object, std::string_view symbol) {
  // An overlay may hold only some of an object's kernels, and leave the rest to the base.
  for (const ObjectLocation& location : path_.find_objects(runtime().gpu(device), object)) {
    bool loaded_now = false;
    std::optional<Function> function;
    try {
      function = find_in(device, location, symbol, loaded_now);
    } catch (const Error& error) {
      throw Error(error.status(), location.file->path(),
                  "cannot load " + describe(object, device) + ": " + std::string(error.cause()));
    }
    if (loaded_now) {
      log_.write("loaded " + describe(object, device) + " from " + location.file->path());
    }
    if (function) return *function;
  }
  throw Error(KB_NOT_FOUND, path_.name(),
              "there is no kernel " + quote(symbol) + " in " + describe(object, device));
}

ModuleSet Modules::load_all(size_t device, std::string_view object) {
  ModuleSet modules;
  for (const std::string& symbol : path_.symbols(runtime().gpu(device), object)) {
    modules.insert(find_function(device, object, symbol).module);
  }
  return modules;
}

std::optional<Function> Modules::find_in(size_t device, const ObjectLocation& location,
                                         std::string_view symbol, bool& loaded_now) {
  auto lock = lock_modules();
  std::unique_ptr<Module>& module = modules_[{device, location}];
  if (!module) {
    // Decoding takes longer than loading, and other threads need not wait for it.
    lock.unlock();
    std::string image = location.file->frames().read(location.frame);
    std::vector<Signature> kernels = runtime().inspect(image);
    lock.lock();
    if (!module) module = std::make_unique<Module>(Module{std::move(image), std::move(kernels)});
  }
  // Checked here first, because HIP 7 keeps a failed call for the host's hipGetLastError.
  const Signature* const signature = find_signature(module->kernels, symbol);
  if (signature == nullptr) return std::nullopt;
  if (module->handle == nullptr) {
    module->handle = load_module(module->image);
    module->process = getpid();
    loaded_now = true;
    ++count_;
  }
  Function function = {.handle = runtime().find_function(module->handle, signature->symbol),
                       .signature = signature,
                       .module = {module->handle, module->image}};
  for (const ParameterType& type : read_prototype(*signature).parameters) {
    function.types.push_back(type.kind);
  }
  return function;
}

}  // namespace kb
