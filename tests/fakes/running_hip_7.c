/* Preloaded before an older HIP, it registers as the source of HIP 7 does once the runtime has
 * started: it reads each object at once, refuses a bundle with one that is no ELF file, and knows a
 * bundle that it has seen by its address. FAKE_HIP_7_ARCH is the GPU's arch. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int is_readable(const char* bundle) {
  const char* const arch = getenv("FAKE_HIP_7_ARCH");
  uint64_t count = 0;
  memcpy(&count, bundle + 24, sizeof count);
  for (const char* entry = bundle + 32; arch != NULL && count > 0; --count) {
    uint64_t fields[3]; /* offset, size and the ID's size */
    memcpy(fields, entry, sizeof fields);
    const int is_for_gpu = memmem(entry + sizeof fields, fields[2], arch, strlen(arch)) != NULL;
    if (is_for_gpu) return memcmp(bundle + fields[0], "\177ELF", 4) == 0;
    entry += sizeof fields + fields[2];
  }
  return 0;
}

/* NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): HIP's name */
void* __hipRegisterFatBinary(const char* const* wrapper) {
  static const char* refused[64];
  static size_t refusals;
  for (size_t i = 0; i < refusals; ++i) {
    if (refused[i] == wrapper[1]) abort();
  }
  if (!is_readable(wrapper[1])) {
    refused[refusals++] = wrapper[1];
    puts("refused");
    return NULL;
  }
  void* const hip = dlopen(getenv("KBUNDLE_HIP_LIBRARY"), RTLD_LAZY);
  return ((void* (*)(const void*))dlsym(hip, "__hipRegisterFatBinary"))(wrapper);
}
