/* Asks rocRAND for numbers from several of its generators. Its headers are not needed for that. */
#include <stddef.h>

int hipSetDevice(int device);
int hipMalloc(void** address, size_t size);
int rocrand_create_generator(void** generator, int kind);
int rocrand_generate_uniform(void* generator, void* out, size_t count);
int rocrand_generate_normal(void* generator, void* out, size_t count, float mean, float deviation);

int generate_on_device_1(void) {
  enum { xorwow = 401, mrg32k3a = 402, philox = 404, count = 4096 };
  const int kinds[] = {xorwow, mrg32k3a, philox};
  void* out = NULL;
  if (hipSetDevice(1) != 0 || hipMalloc(&out, count * sizeof(float)) != 0) return -1;
  for (size_t i = 0; i < sizeof kinds / sizeof *kinds; ++i) {
    void* generator = NULL;
    if (rocrand_create_generator(&generator, kinds[i]) != 0 ||
        rocrand_generate_uniform(generator, out, count) != 0 ||
        rocrand_generate_normal(generator, out, count, 0, 1) != 0) {
      return -kinds[i];
    }
  }
  return 0;
}
