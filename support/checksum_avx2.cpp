// The same checksum at twice the speed, since every object that is read gets checked. On x86-64
// this file is compiled for AVX2, so it must share no inline function with the others.
#ifdef __AVX2__

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace kb {

uint64_t checksum_with_avx2(const char* data, size_t size, uint64_t seed) {
  return XXH3_64bits_withSeed(data, size, seed);
}

}  // namespace kb

#endif
