#include "support/host/file_lock.h"

#include <fcntl.h>
#include <sys/file.h>

#include <thread>

#include "support/host/process.h"

namespace kb {

Descriptor lock_file(const std::string& path) {
  Descriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  // A lock that blocks would not see the signal that a Runner catches.
  for (int pause = 1; flock(file.get(), LOCK_EX | LOCK_NB) != 0; pause = std::min(2 * pause, 32)) {
    if (errno != EWOULDBLOCK || interrupted()) break;
    std::this_thread::sleep_for(std::chrono::milliseconds(pause));
  }
  return file;
}

}  // namespace kb
