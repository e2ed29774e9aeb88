/* A cudart over the fake driver, since the real one needs the real driver's private tables. As was
 * seen of the real one, a key's first registration wins, a unit is loaded at its first use, and the
 * driver is reached through dlsym and cuGetProcAddress. No kernel is executed. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): cudart's names */
enum { invalid_handle = 400, max_keys = 256 };

typedef struct {
  const void* wrapper;
  int is_finished;
  int managed_variable;
  unsigned loaded_devices;
} Unit;

static struct {
  const void* address;
  Unit* unit;
} keys[max_keys];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local int device;
static _Thread_local int last_error;

static void* driver_function(const char* name) {
  int (*find)(const char*, void**) =
      dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuGetProcAddress_v2");
  void* function = NULL;
  find(name, &function);
  return function;
}

int cudaSetDevice(int number) {
  void* context = NULL;
  ((int (*)(unsigned))driver_function("cuInit"))(0);
  const int status =
      ((int (*)(void**, int))driver_function("cuDevicePrimaryCtxRetain"))(&context, number);
  device = number;
  return status != 0 ? status : ((int (*)(void*))driver_function("cuCtxSetCurrent"))(context);
}

static Unit* unit_of(const void* key) {
  Unit* unit = NULL;
  pthread_mutex_lock(&mutex);
  for (int i = 0; i < max_keys && unit == NULL; ++i) {
    if (keys[i].address == key) unit = keys[i].unit;
  }
  pthread_mutex_unlock(&mutex);
  return unit;
}

static int load(Unit* unit) {
  static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;
  if (unit == NULL || !unit->is_finished) return last_error = invalid_handle;
  int status = cudaSetDevice(device);
  pthread_mutex_lock(&loading);
  if (status == 0 && (unit->loaded_devices >> device & 1) == 0) {
    void* library = NULL;
    status = ((int (*)(void**, const void*))driver_function("cuLibraryLoadData"))(&library,
                                                                                  unit->wrapper);
  }
  if (status == 0) unit->loaded_devices |= 1U << device;
  pthread_mutex_unlock(&loading);
  return status == 0 ? 0 : (last_error = status);
}

Unit* __cudaRegisterFatBinary(const void* wrapper) {
  Unit* const unit = calloc(1, sizeof *unit);
  unit->wrapper = wrapper;
  return unit;
}

void __cudaRegisterFunction(Unit* unit, const void* key) {
  pthread_mutex_lock(&mutex);
  int i = 0;
  while (keys[i].address != NULL) ++i;
  keys[i].address = key;
  keys[i].unit = unit;
  pthread_mutex_unlock(&mutex);
}

void __cudaRegisterVar(Unit* unit, const void* key) { __cudaRegisterFunction(unit, key); }
void __cudaRegisterManagedVar(Unit* unit, int** pointer) { *pointer = &unit->managed_variable; }
void __cudaRegisterFatBinaryEnd(Unit* unit) { unit->is_finished = 1; }
char __cudaInitModule(Unit* unit) { return (char)(load(unit) == 0); }

void __cudaUnregisterFatBinary(Unit* unit) {
  for (int i = 0; i < max_keys; ++i) {
    if (keys[i].unit == unit) keys[i].address = keys[i].unit = NULL;
  }
  free(unit);
}

int __cudaGetKernel(Unit** handle, const void* key) {
  *handle = unit_of(key);
  return *handle != NULL ? 0 : invalid_handle;
}

int __cudaPushCallConfiguration(void) { return 0; }
int __cudaPopCallConfiguration(void) { return 0; }
int __cudaLaunchKernel(Unit* handle) { return load(handle); }
int cudaLaunchKernel(const void* key) { return load(unit_of(key)); }
int cudaFuncSetAttribute(const void* key) { return load(unit_of(key)); }
int cudaMemcpyToSymbol(const void* key) { return load(unit_of(key)); }

int cudaGetLastError(void) {
  const int status = last_error;
  last_error = 0;
  return status;
}
/* NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming) */
