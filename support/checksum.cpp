#include "support/checksum.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace kb {

#ifdef __x86_64__
uint64_t checksum_with_avx2(const char* data, size_t size, uint64_t seed);
#endif

uint64_t checksum(Bytes bytes, uint64_t seed) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return checksum_with_avx2(bytes.data(), bytes.size(), seed);
#endif
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

}  // namespace kb
