/* Usage: drive LIBRARY STEP...
 *
 * Loads the library, and prints what each step returns. A step is a function of the library, or:
 *   device=N     makes that GPU the active one
 *   reopen       closes the library, and opens it again
 *   fork         goes on in a child
 *   remove=PATH  removes a file
 *   a+b+c        calls each of them 20 times, on 4 threads each, all at once */
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { threads_each = 4, max_threads = 64 };
typedef int (*Function)(int);

static void* library;
static pthread_barrier_t start;

static void* must(void* found) {
  if (found != NULL) return found;
  fprintf(stderr, "%s\n", dlerror());
  exit(3);
}

static void* repeat(void* function) {
  pthread_barrier_wait(&start);
  int least = INT32_MAX;
  for (int i = 0; i < 20; ++i) {
    const int result = ((Function)function)(0);
    least = result < least ? result : least;
  }
  return least < 0 ? function : NULL;
}

/* Returns minus the number of threads that saw an error. */
static int race(char* names) {
  void* functions[max_threads];
  pthread_t threads[max_threads];
  unsigned count = 0;
  for (const char* name = strtok(names, "+"); name != NULL; name = strtok(NULL, "+")) {
    for (int i = 0; i < threads_each; ++i) functions[count++] = must(dlsym(library, name));
  }
  pthread_barrier_init(&start, NULL, count);
  for (unsigned i = 0; i < count; ++i) pthread_create(&threads[i], NULL, repeat, functions[i]);
  int result = 0;
  for (unsigned i = 0; i < count; ++i) {
    void* failed = NULL;
    pthread_join(threads[i], &failed);
    result -= failed != NULL;
  }
  return result;
}

static int run(const char* path, char* step) {
  if (strncmp(step, "device=", 7) == 0) {
    return ((Function)must(dlsym(library, "set_device")))((int)strtol(step + 7, NULL, 10));
  }
  if (strncmp(step, "remove=", 7) == 0) return unlink(step + 7);
  if (strcmp(step, "reopen") == 0) {
    dlclose(library);
    const int has_stayed = dlopen(path, RTLD_LAZY | RTLD_NOLOAD) != NULL;
    library = must(dlopen(path, RTLD_LAZY));
    return -has_stayed;
  }
  if (strcmp(step, "fork") == 0) {
    int status = 0;
    if (fork() == 0) return 0;
    wait(&status);
    exit(status != 0);
  }
  return strchr(step, '+') != NULL ? race(step) : ((Function)must(dlsym(library, step)))(0);
}

int main(int count, char** arguments) {
  setvbuf(stdout, NULL, _IONBF, 0);
  library = must(dlopen(arguments[1], RTLD_LAZY));
  for (int i = 2; i < count; ++i) printf("%d\n", run(arguments[1], arguments[i]));
  return 0;
}
