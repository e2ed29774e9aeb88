#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "tests/fakes/hsa/fake_hsa.h"

namespace fake::hsa {

void log(const std::string& line) {
  static const char* const path = std::getenv("FAKE_HSA_LOG");
  if (path == nullptr) return;
  static const int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
  // One write for each line, so that the lines of several threads do not mix.
  const std::string text = line + "\n";
  if (write(file, text.data(), text.size()) != std::ssize(text)) die("cannot write the log");
}

void die(const std::string& why) {
  std::fprintf(stderr, "fake HSA: %s\n", why.c_str());
  std::abort();
}

}  // namespace fake::hsa
