/* Counts the allocations and locks from a lookup to a launch, the first time and after that. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>

#include "check.h"

void* __libc_malloc(size_t size);
void* __libc_calloc(size_t count, size_t size);

static int allocations;
static int locks;

void* malloc(size_t size) {
  ++allocations;
  return __libc_malloc(size);
}

void* calloc(size_t count, size_t size) {
  ++allocations;
  return __libc_calloc(count, size);
}

int pthread_mutex_lock(pthread_mutex_t* mutex) {
  static int (*lock)(pthread_mutex_t*);
  if (lock == NULL) lock = dlsym(RTLD_NEXT, "pthread_mutex_lock");
  ++locks;
  return lock(mutex);
}

static void measure(kb_op* gemm, int rounds) {
  const kb_launch_config config = {.grid = {1, 1, 1}, .block = {64, 1, 1}};
  const char short_arguments[8] = {0};
  allocations = locks = 0;
  for (int round = 0; round < rounds; ++round) {
    for (int device = 0; device < 2; ++device) {
      hipSetDevice(device);
      kb_kernel* const kernel = look_up_and_launch(gemm, 16 - round % 16);
      CHECK(kb_launch_packed(kernel, &config, short_arguments, sizeof short_arguments) == KB_OK);
      CHECK(look_up_and_launch(gemm, 17 + round) == NULL);
    }
  }
  printf("%d %d\n", allocations, locks);
}

int main(int count, char** arguments) {
  kb_bundle* bundle;
  kb_op* gemm;
  CHECK(count == 2 && kb_open(arguments[1], &bundle) == KB_OK);
  CHECK(kb_prepare(bundle, "gemm", NULL, 0, &gemm) == KB_OK);
  measure(gemm, 1);
  measure(gemm, 1000);
  kb_close(bundle);
  return 0;
}
