// A CUDA driver with no GPU behind it, which is at least as strict as the real one. It shares no
// code with the loader. The environment sets it up:
//
//   FAKE_CUDA_DEVICES  "90,132;80,108": the compute capability and SM count of each
//   FAKE_CUDA_VERSION  such as 13000
//   FAKE_CUDA_LOG      a file that gets a line when it is opened, and for each start, context,
//                      load, unload, library and launch
#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <map>
#include <span>
#include <sstream>
#include <utility>
#include <vector>

#include <llvm/ADT/StringExtras.h>
#include <llvm/Object/ELF.h>

#include "tests/fakes/fake_compute.h"
#include "tests/fakes/fake_globals.h"
#include "tests/fakes/fake_launch.h"

namespace {

using std::to_string;

enum Status {
  success = 0,
  invalid_value = 1,
  not_initialized = 3,
  no_device = 100,
  invalid_device = 101,
  invalid_image = 200,
  invalid_context = 201,
  no_binary_for_gpu = 209,
  invalid_handle = 400,
  not_found = 500,
  cooperative_launch_too_large = 720,
  invalid_cluster_size = 912,
};

constexpr int default_shared_bytes = 48 << 10;
constexpr int max_shared_bytes = 227 << 10;

std::string setting(const char* name, const char* otherwise) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

void record(const std::string& line) {
  std::ofstream(setting("FAKE_CUDA_LOG", "/dev/null"), std::ios::app) << line + "\n";
}

// A device stands for its primary context too.
struct Device {
  int number = 0;
  int capability = 0;
  int sm_count = 0;
};

std::vector<Device> read_devices() {
  record("open");
  std::vector<Device> all;
  std::istringstream entries(setting("FAKE_CUDA_DEVICES", ""));
  for (Device next; (entries >> next.capability).ignore() >> next.sm_count; entries.ignore()) {
    all.push_back(next);
    ++next.number;
  }
  return all;
}

struct Function {
  const Device* device = nullptr;
  std::string arch;
  std::string symbol;
  size_t argument_bytes = 0;
  int static_bytes = 0;
  std::vector<fake::Parameter> parameters;
  int max_dynamic_bytes = default_shared_bytes;
  int allows_large_clusters = 0;
  const fake::Globals* globals = nullptr;
};

struct Module {
  const Device* device;
  fake::Globals globals;
  std::map<std::string, Function> functions;
};

const std::vector<Device>& devices = *new std::vector(read_devices());
const int version = std::stoi(setting("FAKE_CUDA_VERSION", "13000"));
bool is_started = false;
thread_local const Device* current = nullptr;
thread_local const Device* pushed_aside = nullptr;

template <typename T>
int give(T* out, T value) {
  *out = value;
  return success;
}

bool exists(int device) { return device >= 0 && std::cmp_less(device, devices.size()); }
int context_status() { return !is_started ? not_initialized : current ? success : invalid_context; }

// Each is a record of 16 bytes with a fixed start, and the last comes first.
std::vector<fake::Parameter> read_parameters(llvm::StringRef info) {
  const llvm::StringRef start("\x04\x17\x0c\0", 4);
  std::vector<fake::Parameter> parameters;
  for (size_t at = info.find(start); at != llvm::StringRef::npos; at = info.find(start, at + 16)) {
    const auto* const fields = reinterpret_cast<const uint16_t*>(info.data() + at);
    parameters.insert(parameters.begin(), {fields[5], fields[7] / 4U});
  }
  return parameters;
}

// Like the driver, it is given no length. Parameters end the constant bank of their kernel.
int load(Module** out, const char* image) {
  using Elf = llvm::object::ELF64LEFile;
  const auto& header = *reinterpret_cast<const Elf::Elf_Ehdr*>(image);
  if (header.e_machine != llvm::ELF::EM_CUDA) return invalid_image;
  const llvm::StringRef bytes(image, header.e_shoff + size_t{header.e_shnum} * header.e_shentsize);
  const std::string arch = bytes.split("-arch ").second.split(' ').first.str();
  const int built = std::stoi(arch.substr(3));
  if (std::stoi(bytes.split(", release ").second.take_front(2).str()) > version / 1000) {
    return invalid_image;
  }
  if (built / 10 != current->capability / 10 || built > current->capability ||
      (arch.back() == 'a' && built != current->capability)) {
    return no_binary_for_gpu;
  }

  auto* const module = new Module{current, {bytes, llvm::ELF::SHT_SYMTAB}};
  const Elf file = llvm::cantFail(Elf::create(bytes));
  for (const auto& section : llvm::cantFail(file.sections())) {
    llvm::StringRef name = llvm::cantFail(file.getSectionName(section));
    if (name.consume_front(".nv.shared.") && !name.starts_with("reserved")) {
      module->functions[name.str()].static_bytes = static_cast<int>(section.sh_size);
    } else if (name.consume_front(".nv.info.")) {
      module->functions[name.str()].parameters =
          read_parameters(bytes.substr(section.sh_offset, section.sh_size));
    } else if (name.consume_front(".nv.constant0.")) {
      Function& function = module->functions[name.str()];
      const size_t start = built >= 100 ? 0x380 : built >= 90 ? 0x210 : 0x160;
      function = {current,
                  arch,
                  name.str(),
                  section.sh_size - start,
                  function.static_bytes,
                  function.parameters};
      function.globals = &module->globals;
    }
  }
  record("load device=" + to_string(current->number) + " arch=" + arch);
  return give(out, module);
}

// The entry of a fatbin that the driver would take: the newest cubin that runs, or else PTX.
std::string choose_entry(const char* fatbin) {
  const auto field = [](const char* at) { return *reinterpret_cast<const uint32_t*>(at); };
  const char* const end = fatbin + 16 + field(fatbin + 8);
  std::string best;
  int best_rank = 0;
  for (const char* entry = fatbin + 16; entry < end; entry += field(entry + 4) + field(entry + 8)) {
    const int built = static_cast<int>(field(entry + 28));
    const bool is_cubin = *entry == 2;
    const bool is_specific = (field(entry + 40) & 0x10'0000) != 0;
    const int rank = (is_cubin ? 1000 : 0) + 2 * built + (is_specific ? 1 : 0);
    if (built > current->capability || (is_cubin && built / 10 != current->capability / 10) ||
        (is_specific && built != current->capability) || rank < best_rank) {
      continue;
    }
    best_rank = rank;
    best.assign(entry, field(entry + 4) + field(entry + 8));
  }
  return best;
}

int launch(const Function& function, const std::array<unsigned, 7>& sizes, void* stream,
           std::string_view arguments, const std::string& attributes) {
  if (current == nullptr) return context_status();
  if (function.device != current) return invalid_handle;
  if (std::max(sizes[1], sizes[2]) > 65535 || sizes[3] * sizes[4] * sizes[5] > 1024 ||
      std::cmp_greater(sizes[6], function.max_dynamic_bytes) ||
      arguments.size() != function.argument_bytes) {
    return invalid_value;
  }
  fake::run_kernel(function.symbol, *function.globals, sizes[0], sizes[1], arguments);
  record("launch device=" + to_string(current->number) + " arch=" + function.arch +
         " symbol=" + function.symbol + " lds=" + to_string(sizes[6]) +
         " stream=" + to_string(reinterpret_cast<uintptr_t>(stream)) + attributes +
         " arguments=" + llvm::toHex(arguments, /*LowerCase=*/true));
  return success;
}

}  // namespace

extern "C" {

// The entry goes into the log as it is, so that a test can compare it with the fat file's.
int cuLibraryLoadData(void** /*library*/, const char* code) {
  if (current == nullptr) return context_status();
  const bool is_wrapper = llvm::StringRef(code, 4) == "\xb1\x43\x62\x46";
  const char* const fatbin = is_wrapper ? reinterpret_cast<const char* const*>(code)[1] : code;
  if (llvm::StringRef(fatbin, 4) != "\x50\xed\x55\xba") return invalid_image;
  const std::string entry = choose_entry(fatbin);
  if (entry.empty()) return no_binary_for_gpu;
  record("library device=" + to_string(current->number) + " entry=" + llvm::toHex(entry));
  return success;
}

int cuGetProcAddress_v2(const char* name, void** out) {
  Dl_info self;
  dladdr(&is_started, &self);
  *out = dlsym(dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD), name);
  return *out != nullptr ? success : not_found;
}

int cuDriverGetVersion(int* out) { return give(out, version); }

int cuGetErrorName(int status, const char** name) {
  return status == no_device ? give(name, "CUDA_ERROR_NO_DEVICE") : invalid_value;
}

int cuInit(unsigned flags) {
  if (flags != 0) return invalid_value;
  if (devices.empty()) return no_device;
  if (!std::exchange(is_started, true)) record("start");
  return success;
}

int cuDeviceGetCount(int* count) {
  return is_started ? give(count, static_cast<int>(devices.size())) : not_initialized;
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  if (!is_started) return not_initialized;
  if (!exists(device)) return invalid_device;
  if (attribute == 16) return give(value, devices[device].sm_count);
  if (attribute == 75) return give(value, devices[device].capability / 10);
  if (attribute == 76) return give(value, devices[device].capability % 10);
  if (attribute == 120) return give(value, devices[device].capability >= 90 ? 1 : 0);
  return attribute == 97 ? give(value, max_shared_bytes) : invalid_value;
}

int cuDevicePrimaryCtxRetain(const Device** context, int device) {
  if (!is_started) return not_initialized;
  record("context device=" + to_string(device));
  return exists(device) ? give(context, &devices[device]) : invalid_device;
}

int cuCtxGetDevice(int* device) {
  return current ? give(device, current->number) : context_status();
}
int cuCtxGetCurrent(const Device** out) {
  return is_started ? give(out, current) : not_initialized;
}
int cuCtxSetCurrent(const Device* context) { return give(&current, context); }

int cuCtxPushCurrent_v2(const Device* context) {
  return give(&pushed_aside, std::exchange(current, context));
}

int cuCtxPopCurrent_v2(const Device** out) {
  return give(out, std::exchange(current, pushed_aside));
}

int cuModuleLoadData(Module** module, const char* image) {
  return current ? load(module, image) : context_status();
}

int cuModuleUnload(Module* module) {
  if (module->device != current) return invalid_context;
  record("unload device=" + to_string(current->number));
  delete module;
  return success;
}

int cuModuleGetFunction(Function** function, Module* module, const char* symbol) {
  if (module->device != current) return invalid_context;
  const auto found = module->functions.find(symbol);
  return found != module->functions.end() ? give(function, &found->second) : not_found;
}

int cuFuncGetAttribute(int* value, int attribute, const Function* function) {
  return attribute == 1 ? give(value, function->static_bytes) : invalid_value;
}

int cuFuncSetAttribute(Function* function, int attribute, int value) {
  if (attribute == 14) return give(&function->allows_large_clusters, value);
  if (attribute != 8 || value + function->static_bytes > max_shared_bytes) return invalid_value;
  return give(&function->max_dynamic_bytes, value);
}

int cuLaunchKernel(const Function* function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                   void* stream, void** parameters, void** extra) {
  if (parameters != nullptr) return invalid_value;
  std::string_view arguments;
  if (extra != nullptr) {
    const auto mark = [&](int index) { return reinterpret_cast<uintptr_t>(extra[index]); };
    if (mark(0) != 1 || mark(2) != 2 || mark(4) != 0) return invalid_value;
    arguments = {static_cast<const char*>(extra[1]), *static_cast<const size_t*>(extra[3])};
  }
  return launch(*function, {grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes},
                stream, arguments, "");
}

// In a cooperative launch, one block fits on each SM.
int cuLaunchKernelEx(const fake::LaunchConfig* config, const Function* function, void** parameters,
                     void** extra) {
  if (extra != nullptr) return invalid_value;
  std::string attributes;
  for (const fake::LaunchAttribute& each : std::span(config->attributes, config->count)) {
    const std::array<unsigned, 7>& sizes = config->sizes;
    if (each.id == fake::LaunchAttribute::cluster) {
      const unsigned limit = function->allows_large_clusters != 0 ? 16 : 8;
      if (each.value[0] * each.value[1] * each.value[2] > limit) return invalid_cluster_size;
    } else if (each.id != fake::LaunchAttribute::cooperative) {
      return invalid_value;
    } else if (std::cmp_greater(sizes[0] * sizes[1] * sizes[2], function->device->sm_count)) {
      return cooperative_launch_too_large;
    }
    attributes += fake::describe(each);
  }
  return launch(*function, config->sizes, config->stream,
                fake::pack(function->parameters, parameters), attributes);
}

int cuModuleGetGlobal_v2(void** address, size_t* size, Module* module, const char* symbol) {
  return module->device == current ? module->globals.find(address, size, symbol) : invalid_context;
}

int cuStreamIsCapturing(void* /*stream*/, int* status) {
  return current ? give(status, 0) : context_status();
}

}  // extern "C"
