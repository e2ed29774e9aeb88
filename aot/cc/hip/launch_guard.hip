// It is compiled for the host, and linked into each unit that lacks the code for some arch. The
// unit's own calls to HIP are renamed with PREFIX, so that they come here.
#define __HIP_PLATFORM_AMD__ 1
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <hip/hip_runtime_api.h>

// Two units with the same bytes have the same prefix, and may then share one guard.
#define IN_PLACE_OF(name) asm(PREFIX name) __attribute__((weak, visibility("hidden")))

namespace {

struct Kernel {
  const void* handle;
  const char* name;
  Kernel* next;
  bool was_reported;
};
Kernel* kernels;

enum : char { unknown, built, skipped };
char states[256];  // by device

// With a space on each side.
void arch_of(int device, char (&arch)[64]) {
  hipDeviceProp_t properties = {};
  (void)hipGetDeviceProperties(&properties, device);
  const int size = static_cast<int>(strcspn(properties.gcnArchName, ":"));
  snprintf(arch, sizeof arch, " %.*s ", size, properties.gcnArchName);
}

// Null if the kernel is this unit's, and the unit has no code for the active device.
const void* unless_skipped(const void* handle) {
  int device = 0;
  if (hipGetDevice(&device) != hipSuccess || device < 0 || device >= 256) return handle;
  char arch[64];
  char state = __atomic_load_n(&states[device], __ATOMIC_RELAXED);
  if (state == unknown) {
    arch_of(device, arch);
    state = strstr(SKIPPED, arch) != nullptr ? skipped : built;
    __atomic_store_n(&states[device], state, __ATOMIC_RELAXED);
  }
  if (state == built) return handle;
  Kernel* kernel = kernels;
  while (kernel != nullptr && kernel->handle != handle) kernel = kernel->next;
  if (kernel == nullptr) return handle;
  if (!__atomic_exchange_n(&kernel->was_reported, true, __ATOMIC_RELAXED)) {
    arch_of(device, arch);
    fprintf(stderr,
            "aiter-aot: error: %s was not compiled for%sbecause the tuning tables name it only "
            "for other arches. Add its kernel to `keep` in the manifest, and build again. The "
            "launch was of %s\n",
            UNIT, arch, kernel->name);
  }
  return nullptr;  // HIP refuses that, and keeps the error for hipGetLastError()
}

}  // namespace

#ifdef GUARDS___hipRegisterFunction
using Register = void(void**, const void*, char*, const char*, unsigned, void*, void*, void*, void*,
                      void*);
Register real_register asm("__hipRegisterFunction");
Register own_register IN_PLACE_OF("__hipRegisterFunction");
void own_register(void** module, const void* handle, char* function, const char* name,
                  unsigned threads, void* a, void* b, void* c, void* d, void* e) {
  if (auto* const kernel = static_cast<Kernel*>(malloc(sizeof(Kernel)))) {
    *kernel = {handle, name, kernels, false};
    kernels = kernel;
  }
  real_register(module, handle, function, name, threads, a, b, c, d, e);
}
#endif

using Launch = hipError_t(const void*, dim3, dim3, void**, size_t, hipStream_t);
#define GUARD(name)                                                                              \
  Launch real_##name asm(#name);                                                                 \
  Launch own_##name IN_PLACE_OF(#name);                                                          \
  hipError_t own_##name(const void* handle, dim3 grid, dim3 block, void** arguments, size_t lds, \
                        hipStream_t stream) {                                                    \
    return real_##name(unless_skipped(handle), grid, block, arguments, lds, stream);             \
  }
#ifdef GUARDS_hipLaunchKernel
GUARD(hipLaunchKernel)
#endif
#ifdef GUARDS_hipLaunchKernel_spt
GUARD(hipLaunchKernel_spt)
#endif
