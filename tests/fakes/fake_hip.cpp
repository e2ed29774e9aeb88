// A HIP library with no GPU behind it, which is at least as strict as the real one. It shares no
// code with the loader. What the real one would answer with a crash, a deadlock or a wrong result
// aborts here, with the reason. The environment sets it up:
//
//   FAKE_HIP_DEVICES  "gfx942:sramecc+:xnack-,304,74a1;gfx1201,64": name, CUs and PCI chip ID
//   FAKE_HIP_ACTIVE   the device on which every thread starts
//   FAKE_HIP_VERSION  such as 7.1
//   FAKE_HIP_LOG      a file that gets a line for each load, unload, launch and failed call
//   FAKE_HIP_FAIL     "hipModuleLoadData=2": the status with which that call fails
#include <elf.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sstream>
#include <utility>

#include "tests/fakes/fake_compute.h"
#include "tests/fakes/fake_globals.h"
#include "tests/fakes/fake_image.h"

namespace {

using std::to_string;

enum Status {
  success = 0,
  invalid_value = 1,
  invalid_configuration = 9,
  no_device = 100,
  invalid_device = 101,
  invalid_image = 200,
  no_binary_for_gpu = 209,
  not_found = 500,
  out_of_resources = 701,
  launch_failure = 719,
  cooperative_launch_too_large = 720,
  capture_unsupported = 900,
};

std::string setting(const char* name, const char* otherwise) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

struct Device {
  std::string name;
  int cu_count = 0;
  int chip = 0;

  // RDNA counts pairs of CUs.
  int multiprocessors(int cus) const {
    const bool is_rdna = name.starts_with("gfx1") && !name.starts_with("gfx125");
    return is_rdna && setting("GPU_ENABLE_WGP_MODE", "1") != "0" ? cus / 2 : cus;
  }
  int physical_count() const { return multiprocessors(cu_count); }
  int masked_count() const {
    const uint64_t mask = std::stoull(setting("ROC_GLOBAL_CU_MASK", "0"), nullptr, 16);
    return multiprocessors(mask != 0 ? std::popcount(mask) : cu_count);
  }
};

struct Host {
  Host() {
    std::istringstream entries(setting("FAKE_HIP_DEVICES", ""));
    for (std::string entry; std::getline(entries, entry, ';');) {
      Device& device = devices.emplace_back();
      std::istringstream fields(entry);
      std::getline(fields, device.name, ',');
      (fields >> device.cu_count).ignore() >> std::hex >> device.chip;
    }
    const std::string release = setting("FAKE_HIP_VERSION", "7.1");
    version = std::stoi(release) * 100 + std::stoi(release.substr(release.find('.') + 1));
  }

  std::vector<Device> devices;
  int version;  // 701 for 7.1
  int first_active = std::stoi(setting("FAKE_HIP_ACTIVE", "0"));
  std::string failure = setting("FAKE_HIP_FAIL", "");
  int log = open(setting("FAKE_HIP_LOG", "").c_str(), O_WRONLY | O_APPEND | O_CREAT, 0600);
};

// Never destroyed, as callers may close bundles while the process exits.
const Host& host = *new Host;

struct Stream {
  int device;
};

struct Function {
  const struct Module* module;
  const fake::Kernel* kernel;
};

struct Module {
  int device;
  const char* source;
  fake::Image image;
  fake::Globals globals{image.bytes, SHT_DYNSYM};
  std::vector<Function> functions;
};

// Relaxed throughout, since ordering that came from here would hide the loader's races.
constexpr auto relaxed = std::memory_order_relaxed;
std::atomic<bool> is_started, is_forked, is_loading;
std::atomic<int> captures;
std::atomic<int> load_gate = -1;
thread_local int active = host.first_active;
thread_local int last_error = success;

[[gnu::constructor]] void watch_forks() {
  pthread_atfork(nullptr, nullptr, [] { is_forked.store(is_started.load(relaxed), relaxed); });
}

void require(bool condition, const char* breach) {
  if (condition) return;
  std::fprintf(stderr, "fake HIP: %s\n", breach);
  std::abort();
}

void record(const std::string& line) {
  if (host.log >= 0) require(write(host.log, (line + "\n").c_str(), line.size() + 1) > 0, "no log");
}

// The status that FAKE_HIP_FAIL gives the call.
int injected_status(std::string_view name) {
  const bool is_named = host.failure.starts_with(name) && host.failure[name.size()] == '=';
  return is_named ? std::stoi(host.failure.substr(name.size() + 1)) : success;
}

int finish(std::string_view name, int status) {
  if (status != success) record("fail call=" + std::string(name) + " status=" + to_string(status));
  if (status != success || host.version < 700) last_error = status;
  return status;
}

template <typename Body>
int api(std::string_view name, Body body) {
  require(!is_forked.load(relaxed), "called in the child of a process that had started it");
  if (!is_started.load(relaxed) && !is_started.exchange(true, relaxed)) record("start");
  if (const int status = injected_status(name)) return finish(name, status);
  if (!host.devices.empty()) return finish(name, body());
  return finish(name,
                host.version < 600 && name != "hipGetDeviceCount" ? invalid_device : no_device);
}

template <typename T>
int give(T* out, T value) {
  if (out == nullptr) return invalid_value;
  *out = value;
  return success;
}

bool exists(int device) { return device >= 0 && std::cmp_less(device, host.devices.size()); }

struct PropertyLayout {
  size_t size, name, multiprocessors, pci_bus;
};

int fill_properties(char* properties, int device, const PropertyLayout& layout) {
  if (!exists(device)) return invalid_device;
  const Device& gpu = host.devices[device];
  const int count = gpu.masked_count();
  const int bus = device + 1;
  std::memset(properties, 0, layout.size);
  std::memcpy(properties + layout.name, gpu.name.c_str(), gpu.name.size() + 1);
  std::memcpy(properties + layout.multiprocessors, &count, sizeof count);
  std::memcpy(properties + layout.pci_bus, &bus, sizeof bus);
  return success;
}

void pass_load_gate() {
  pollfd gate = {.fd = load_gate.exchange(-1, relaxed), .events = POLLIN};
  if (gate.fd < 0) return;
  constexpr int deadlock_ms = 120'000;
  require(write(gate.fd, "!", 1) == 1 && poll(&gate, 1, deadlock_ms) == 1,
          "a held load was never let go");
}

int load(Module** out, const char* source) {
  if (captures.load(relaxed) != 0) return capture_unsupported;
  std::optional<fake::Image> image = fake::read_image(source);
  const int newest = host.version >= 603 ? 6 : host.version >= 503 ? 5 : 4;
  if (!image || image->version > newest) return invalid_image;
  if (!fake::runs_on(*image, host.devices[active].name)) {
    return host.version >= 700 ? invalid_image : no_binary_for_gpu;
  }
  pass_load_gate();
  sched_yield();  // so that a load which may overlap this one does
  record("load device=" + to_string(active) + " crc=" + to_string(image->crc));
  auto* const module = new Module{active, source, std::move(*image)};
  for (const auto& kernel : module->image.kernels) module->functions.push_back({module, &kernel});
  return give(out, module);
}

void require_image(const Module& module, size_t bytes = std::string::npos) {
  const std::string_view copy = std::string_view(module.image.bytes).substr(0, bytes);
  require(copy == std::string_view(module.source, copy.size()),
          "an image changed or was freed while its module was loaded");
}

int launch(const Function& function, const std::array<unsigned, 7>& sizes, const Stream* stream,
           void** extra, std::string_view attributes = "") {
  require_image(*function.module, 64);
  if ((stream != nullptr ? stream->device : active) != function.module->device) {
    return invalid_device;
  }
  const uint64_t threads = uint64_t{sizes[3]} * sizes[4] * sizes[5];
  if (sizes[0] == 0 || sizes[1] == 0 || sizes[2] == 0 || threads == 0 || threads > 1024) {
    return host.version >= 700 ? invalid_configuration : invalid_value;
  }
  if (threads > function.kernel->max_threads) return launch_failure;
  const auto mark = [&](int index) { return reinterpret_cast<uintptr_t>(extra[index]); };
  if (extra == nullptr || mark(0) != 1 || mark(2) != 2 || mark(4) != 3) return invalid_value;
  const size_t size = *static_cast<const size_t*>(extra[3]);
  require(size >= function.kernel->argument_bytes, "the argument buffer is too short");
  if (size != 0 && function.kernel->argument_bytes == 0) return out_of_resources;
  fake::run_kernel(function.kernel->symbol, function.module->globals, sizes[0], sizes[1],
                   {static_cast<const char*>(extra[1]), size});
  if (host.log < 0) return success;

  std::ostringstream line;
  line << "launch device=" << function.module->device << " crc=" << function.module->image.crc
       << " symbol=" << function.kernel->symbol << " grid=" << sizes[0] << ',' << sizes[1] << ','
       << sizes[2] << " block=" << sizes[3] << ',' << sizes[4] << ',' << sizes[5]
       << " lds=" << sizes[6] << " stream=" << reinterpret_cast<uintptr_t>(stream) << attributes
       << " arguments=" << std::hex;
  for (const unsigned char byte : std::string_view(static_cast<const char*>(extra[1]), size)) {
    line << byte / 16 << byte % 16;
  }
  record(line.str());
  return success;
}

int launch_with(const Function& function, const std::array<unsigned, 7>& sizes,
                const Stream* stream, void** parameters, const fake::LaunchAttribute& attribute) {
  const int first_to_capture = attribute.id == fake::LaunchAttribute::cluster ? 715 : 701;
  require(captures.load(relaxed) == 0 || host.version >= first_to_capture,
          "a launch was left out of the graph that is being captured");
  std::string packed = fake::pack(function.kernel->parameters, parameters);
  size_t size = packed.size();
  std::array<uintptr_t, 5> extra = {1, reinterpret_cast<uintptr_t>(packed.data()), 2,
                                    reinterpret_cast<uintptr_t>(&size), 3};
  return launch(function, sizes, stream, reinterpret_cast<void**>(extra.data()),
                fake::describe(attribute));
}

}  // namespace

extern "C" {

// Not HIP's. The next load writes a byte to the socket, and then waits for one.
void hipFakeHoldNextLoad(int socket) { load_gate.store(socket, relaxed); }

int hipRuntimeGetVersion(int* version) {
  if (const int status = injected_status(__func__)) return finish(__func__, status);
  return give(version, host.version / 100 * 10'000'000 + host.version % 100 * 100'000 + 1234);
}

const char* hipGetErrorName(int status) {
  switch (status) {
    case 2:
      return "hipErrorOutOfMemory";
    case no_device:
      return "hipErrorNoDevice";
    case invalid_device:
      return "hipErrorInvalidDevice";
    case invalid_image:
      return "hipErrorInvalidImage";
    case capture_unsupported:
      return "hipErrorStreamCaptureUnsupported";
    default:
      return "hipErrorUnknown";
  }
}

int hipGetLastError() { return std::exchange(last_error, success); }

int hipGetDeviceCount(int* count) {
  *count = 0;
  return api(__func__, [&] { return give(count, static_cast<int>(host.devices.size())); });
}

int hipGetDevice(int* device) {
  return api(__func__, [&] { return give(device, active); });
}

int hipSetDevice(int device) {
  return api(__func__, [&] { return exists(device) ? give(&active, device) : invalid_device; });
}

int hipGetDeviceProperties(char* properties, int device) {
  return api(__func__, [&] { return fill_properties(properties, device, {792, 396, 336, 368}); });
}

int hipGetDevicePropertiesR0600(char* properties, int device) {
  require(host.version >= 600, "HIP 5 has no R0600 properties: use libfake_hip5.so");
  return api(__func__, [&] { return fill_properties(properties, device, {1472, 1160, 388, 584}); });
}

int hipDeviceGetAttribute(int* value, int attribute, int device) {
  return api(__func__, [&]() -> int {
    if (!exists(device)) return invalid_device;
    const Device& gpu = host.devices[device];
    if (attribute == 63) return give(value, gpu.masked_count());
    if (attribute == 10015 && host.version > 500) return give(value, gpu.physical_count());
    if (attribute == 10019 && host.version == 700) return give(value, gpu.chip);
    if (attribute == 10019 && host.version > 700) return give(value, 512);  // a VGPR limit
    if (attribute == 10020 && host.version > 700) return give(value, gpu.chip);
    return invalid_value;
  });
}

int hipStreamCreate(Stream** stream) {
  return api(__func__, [&] { return give(stream, new Stream{active}); });
}

int hipStreamBeginCapture(Stream* /*stream*/, int /*mode*/) {
  return api(__func__, [] { return captures.fetch_add(1, relaxed), success; });
}

int hipStreamEndCapture(Stream* /*stream*/, void** /*graph*/) {
  return api(__func__, [] { return captures.fetch_sub(1, relaxed), success; });
}

int hipStreamIsCapturing(Stream* /*stream*/, int* status) {
  return api(__func__, [&] { return give(status, captures.load(relaxed) != 0 ? 1 : 0); });
}

int hipModuleLoadData(Module** module, const char* image) {
  require(!is_loading.exchange(true, relaxed), "two modules were loaded at once");
  const int status = api(__func__, [&] { return load(module, image); });
  is_loading.store(false, relaxed);
  return status;
}

int hipModuleUnload(Module* module) {
  return api(__func__, [&] {
    if (host.version >= 700 && captures.load(relaxed) != 0) return capture_unsupported;
    require_image(*module);
    record("unload device=" + to_string(module->device) + " crc=" + to_string(module->image.crc));
    delete module;
    return success;
  });
}

int hipModuleGetFunction(Function** function, Module* module, const char* symbol) {
  return api(__func__, [&]() -> int {
    require(module->device == active, "a function was asked of another device's module");
    require_image(*module);
    for (Function& each : module->functions) {
      if (each.kernel->symbol == symbol) return give(function, &each);
    }
    return not_found;
  });
}

int hipModuleLaunchKernel(Function* function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                          unsigned block_x, unsigned block_y, unsigned block_z, unsigned lds_bytes,
                          Stream* stream, void** parameters, void** extra) {
  return api(__func__, [&]() -> int {
    if (parameters != nullptr && extra != nullptr) return invalid_value;
    return launch(*function, {grid_x, grid_y, grid_z, block_x, block_y, block_z, lds_bytes}, stream,
                  extra);
  });
}

int hipModuleGetGlobal(void** address, size_t* size, Module* module, const char* symbol) {
  return api(__func__, [&] {
    require(module->device == active, "a global was asked of another device's module");
    return module->globals.find(address, size, symbol);
  });
}

// One block fits on each CU.
int hipModuleLaunchCooperativeKernel(Function* function, unsigned grid_x, unsigned grid_y,
                                     unsigned grid_z, unsigned block_x, unsigned block_y,
                                     unsigned block_z, unsigned lds_bytes, Stream* stream,
                                     void** parameters) {
  return api(__func__, [&]() -> int {
    if (std::cmp_greater(grid_x * grid_y * grid_z, host.devices[active].cu_count)) {
      return cooperative_launch_too_large;
    }
    return launch_with(*function, {grid_x, grid_y, grid_z, block_x, block_y, block_z, lds_bytes},
                       stream, parameters, {fake::LaunchAttribute::cooperative, 0, {1}});
  });
}

int hipDrvLaunchKernelEx(const fake::LaunchConfig* config, Function* function, void** parameters,
                         void** extra) {
  return api(__func__, [&]() -> int {
    require(config->count == 1 && config->attributes->id == fake::LaunchAttribute::cluster &&
                extra == nullptr,
            "an attribute or a buffer of arguments was dropped");
    if (host.version <= 701) return invalid_configuration;
    require(host.devices[active].name.starts_with("gfx125"), "a cluster was dropped");
    return launch_with(*function, config->sizes, static_cast<Stream*>(config->stream), parameters,
                       *config->attributes);
  });
}

}  // extern "C"
