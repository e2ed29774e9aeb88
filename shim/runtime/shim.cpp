// libkbslim: gives a slimmed file its GPU code back.
//
// A file's _init calls the shim before any constructor, and the shim hooks that file's imports and
// no other's. How a unit stays lazy then depends on the runtime:
//
// HIP     is given every unit at load, in the original order, with a whole table and no code. The
//         code is filled in before the first call that names one of its keys. To register late
//         would race with other threads' launches, since HIP 7 reads its map of keys with no lock.
// cudart  takes late registrations, so they wait for that first call.
// static  cudart has no imports to hook, but its dlsym leads to the driver's cuLibraryLoadData.
#include <algorithm>
#include <atomic>
#include <list>
#include <unordered_map>
#include <utility>

#include "shim/runtime/library.h"
#include "support/error.h"
#include "support/locks.h"

namespace shim {
namespace {

// Never destroyed, since files unregister their units at exit.
struct Process {
  std::list<Library> libraries;
  std::unordered_map<Word, Module*> by_wrapper;  // and by the container that the file holds
  std::unordered_map<Word, Module*> by_handle;   // as the file knows it
  std::unordered_map<Word, Module*> by_key;      // the first to register it, as in both runtimes
};
Process& process = *new Process;

// Keys whose code is in place on every device, so that later launches take no lock.
constinit std::array<std::atomic<Word>, 4096> ready_keys{};
constinit std::atomic<bool> has_stranded_device = false;

std::atomic<Word>& ready_slot(Word key) { return ready_keys[key * 0x9e3779b97f4a7c15 >> 52]; }

Module* find(const std::unordered_map<Word, Module*>& modules, Word address) {
  const auto lock = kb::lock_modules();
  const auto found = modules.find(address);
  return found == modules.end() ? nullptr : found->second;
}

// The functions from here to use() need the lock.

void activate(Module& module, const std::vector<kb::TargetId>& gpus) {
  module.library->decode(module, gpus);
  for (Module::Registration& each : std::exchange(module.deferred, {})) {
    const bool is_first = module.handle == 0;
    each.arguments[0] = is_first ? as_word(&module.wrapper) : module.handle;
    const Word result = call_function(each.function, each.arguments);
    if (is_first) module.handle = result;
  }
}

void report_if_stranded(Module& module) {
  if (module.stranded->empty()) return;
  const std::optional<size_t> device = module.library->devices().active();
  if (device && module.stranded->erase(*device) != 0) {
    module.library->report_stranded(module, *device);
  }
}

void forget_keys(Module& module) {
  for (const Word key : std::exchange(module.keys, {})) {
    process.by_key.erase(key);
    if (ready_slot(key) == key) ready_slot(key) = 0;
  }
}

// Whether later uses need not come here.
bool use(Module& module) {
  // Before the lock: a runtime that starts loads libraries, whose constructors may come here.
  const std::vector<kb::TargetId>& gpus = module.library->devices().visible();
  const auto lock = kb::lock_modules();
  activate(module, gpus);
  if (!module.stranded) {
    module.stranded.emplace();
    for (size_t device = 0; device < gpus.size(); ++device) {
      if (module.library->is_stranded(module, gpus[device])) module.stranded->insert(device);
    }
    if (!module.stranded->empty()) has_stranded_device = true;
  }
  report_if_stranded(module);
  return module.stranded->empty();
}

void use_key(Word key) {
  Module* const module = find(process.by_key, key);
  if (module != nullptr && use(*module)) ready_slot(key).store(key, std::memory_order_release);
}

template <typename Test>
std::vector<Module*> registered_modules(Test test) {
  const auto lock = kb::lock_modules();
  std::vector<Module*> found;
  for (Library& library : process.libraries) {
    for (Module& module : library.modules()) {
      if (!module.keys.empty() && test(module)) found.push_back(&module);
    }
  }
  return found;
}

void use_forced_modules() {
  const auto is_waiting = [](const Module& module) {
    return module.unit->mode == Mode::forced_lazy && !module.is_decoded;
  };
  for (Module* const module : registered_modules(is_waiting)) {
    const std::vector<kb::TargetId>& gpus = module->library->devices().visible();
    const auto lock = kb::lock_modules();
    activate(*module, gpus);
  }
}

void report_stranded_launch() {
  const auto is_stranded = [](const Module& module) {
    return module.library->note().vendor == Vendor::cuda && module.stranded &&
           !module.stranded->empty();
  };
  for (Module* const module : registered_modules(is_stranded)) use(*module);
}

Word register_with_hip(Module& module, Word function) {
  if (!module.is_decoded && !module.image) module.library->reserve(module);
  const Word handle = call_function(function, {as_word(&module.wrapper)});
  if (handle != 0 || module.is_decoded) return handle;
  // A HIP 7 that is running reads the code at once, and has refused. It remembers that by the
  // image's address, so that address must not be used again.
  static auto& refused = *new std::vector<Image>;
  const std::vector<kb::TargetId>& gpus = module.library->devices().visible();
  {
    const auto lock = kb::lock_modules();
    refused.push_back(*std::exchange(module.image, std::nullopt));
    module.library->decode(module, gpus);
  }
  return call_function(function, {as_word(&module.wrapper)});
}

Next register_unit(const Thunk& thunk, Call& call) {
  Module* const module = find(process.by_wrapper, call.registers[0]);
  if (module == nullptr) return Next::call_function;
  if (module->library->note().vendor == Vendor::hip) {
    call.result = module->handle = register_with_hip(*module, thunk.function);
  } else if (module->is_decoded) {
    call.result = module->handle = call_function(thunk.function, {as_word(&module->wrapper)});
  } else {
    module->deferred.push_back({thunk.function});
    call.result = as_word(module);
  }
  const auto lock = kb::lock_modules();
  process.by_handle[call.result] = module;
  return Next::return_result;
}

// Any call whose first argument is a unit's handle.
Next register_part(const Thunk& thunk, Call& call) {
  Module* const module = find(process.by_handle, call.registers[0]);
  if (module == nullptr) return Next::call_function;
  const auto lock = kb::lock_modules();
  if (thunk.hook.role == Role::needs_code) activate(*module, {});
  if (thunk.hook.role == Role::registers_key) {
    const auto [first, is_new] = process.by_key.try_emplace(call.registers[1], module);
    if (is_new) module->keys.push_back(first->first);
    if (is_new && module->library->may_escape(first->first, *module)) activate(*module, {});
    // A template's copy in a later unit must not overtake the first, which may be waiting.
    const Module& owner = *first->second;
    if (!is_new && owner.library == module->library && !owner.deferred.empty()) {
      return Next::return_result;
    }
  }
  if (!module->deferred.empty()) {
    module->deferred.push_back({thunk.function, call.arguments()});
    return Next::return_result;
  }
  call.registers[0] = module->handle;
  return Next::call_function;
}

Next unregister_unit(const Thunk& thunk, Call& call) {
  Module* const module = find(process.by_handle, call.registers[0]);
  if (module == nullptr) return Next::call_function;
  bool is_registered = false;
  {
    const auto lock = kb::lock_modules();
    process.by_handle.erase(call.registers[0]);
    forget_keys(*module);
    is_registered = std::exchange(module->deferred, {}).empty();
    module->is_decoded = true;
  }
  if (is_registered) call_function(thunk.function, {module->handle});
  // A unit with several wrappers may be registered once for each.
  if (module->unit->wrappers.size() == 1) module->image.reset();
  return Next::return_result;
}

std::optional<Role> role_in_driver(std::string_view function) {
  if (function.starts_with("cuGetProcAddress")) return Role::finds_driver_function;
  return function == "cuLibraryLoadData" ? std::optional(Role::loads_library) : std::nullopt;
}

// `found` is what dlsym or cuGetProcAddress has for the name.
Word hook_driver_function(std::string_view name, Word found) {
  const std::optional<Role> role = role_in_driver(name);
  if (found == 0 || !role) return found;
  // They are the driver's, so they outlast the file that asked.
  static auto& held = *new std::set<std::shared_ptr<const Thunk>>;
  const auto thunk = thunk_for({*role}, found);
  const auto lock = kb::lock_modules();
  return (*held.insert(thunk).first)->address();
}

Next find_symbol(const Thunk& thunk, Call& call) {
  const std::string_view name = as_pointer<const char>(call.registers[1]);
  if (!role_in_driver(name)) return Next::call_function;  // its answer may depend on the caller
  call.result = hook_driver_function(name, call_function(thunk.function, call.arguments()));
  return Next::return_result;
}

Next find_driver_function(const Thunk& thunk, Call& call) {
  call.result = call_function(thunk.function, call.arguments());
  if (static_cast<int>(call.result) == 0 && call.registers[0] != 0 && call.registers[1] != 0) {
    Word& found = *as_pointer<Word>(call.registers[1]);
    found = hook_driver_function(as_pointer<const char>(call.registers[0]), found);
  }
  return Next::return_result;
}

void load_library(Word& code) {
  Module* const module = find(process.by_wrapper, code);
  if (module == nullptr) return;
  use(*module);
  const bool is_wrapper = as_pointer<const Wrapper>(code)->magic == module->wrapper.magic;
  code = is_wrapper ? as_word(&module->wrapper) : as_word(module->wrapper.container);
}

[[gnu::noinline]] Next intercept_slowly(const Thunk& thunk, Call& call) noexcept try {
  switch (thunk.hook.role) {
    case Role::registers_unit:
      return register_unit(thunk, call);
    case Role::registers_key:
    case Role::needs_code:
    case Role::ends_registration:
      return register_part(thunk, call);
    case Role::unregisters_unit:
      return unregister_unit(thunk, call);
    case Role::finds_symbol:
      return find_symbol(thunk, call);
    case Role::finds_driver_function:
      return find_driver_function(thunk, call);
    case Role::uses_key:
      use_key(call.registers[thunk.hook.key_argument]);
      break;
    case Role::uses_kernel_node:
      if (const Word node = call.registers[thunk.hook.key_argument]; node != 0) {
        use_key(*as_pointer<const Word>(node + thunk.hook.key_offset));
      }
      break;
    case Role::uses_any_key:
      use_forced_modules();
      break;
    case Role::launches:
      report_stranded_launch();
      break;
    case Role::loads_library:
      load_library(call.registers[1]);
      break;
  }
  return Next::call_function;
} catch (const std::exception& error) {
  print_error(shim_name, error.what());
  return Next::call_function;
}

// Nothing tells of a dlclose, so files that have gone are noticed when the next one starts.
std::list<Library> take_unloaded(const std::vector<LoadedFile>& loaded,
                                 const LoadedFile& starting) {
  std::list<Library> unloaded;
  for (auto next = process.libraries.begin(); next != process.libraries.end();) {
    const auto library = next++;
    const char* const note = library->file().note.data();
    const auto is_it = [&](const LoadedFile& file) { return file.note.data() == note; };
    if (!is_it(starting) && std::ranges::any_of(loaded, is_it)) continue;
    for (Module& module : library->modules()) forget_keys(module);
    const auto is_its = [&](const auto& each) { return each.second->library == &*library; };
    std::erase_if(process.by_wrapper, is_its);
    std::erase_if(process.by_handle, is_its);
    unloaded.splice(unloaded.end(), process.libraries, library);
  }
  return unloaded;
}

void start(Word caller) {
  const std::vector<LoadedFile> loaded = slimmed_files();
  const auto file = std::ranges::find_if(
      loaded, [&](const LoadedFile& each) { return each.mapped.contains(caller); });
  if (file == loaded.end()) throw kb::Error("a slimmed file has lost its note");
  std::list<Library> started;
  Library& library = started.emplace_back(*file);
  library.hook_imports();

  std::list<Library> unloaded;  // to be closed once the lock is free
  const auto lock = kb::lock_modules();
  unloaded = take_unloaded(loaded, *file);
  process.libraries.splice(process.libraries.end(), started);
  for (Module& module : library.modules()) {
    for (const uint64_t wrapper : module.unit->wrappers) {
      process.by_wrapper[file->base + wrapper] = &module;
      process.by_wrapper[as_word(as_pointer<Wrapper>(file->base + wrapper)->container)] = &module;
    }
  }
}

}  // namespace

Next intercept(const Thunk& thunk, Call& call) noexcept {
  if (thunk.hook.role == Role::uses_key) {
    const Word key = call.registers[thunk.hook.key_argument];
    if (ready_slot(key).load(std::memory_order_acquire) == key) return Next::call_function;
  } else if (thunk.hook.role == Role::launches && !has_stranded_device) {
    return Next::call_function;
  }
  return intercept_slowly(thunk, call);
}

extern "C" [[gnu::visibility("default")]] void kbslim_start_1() noexcept try {
  start(as_word(__builtin_return_address(0)));
} catch (const std::exception& error) {
  print_error(shim_name, error.what());
}

}  // namespace shim
