// How much of the machine this process may use. A container sees every CPU and all the memory of
// its host, so those figures alone are how builds get killed.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "support/descriptor.h"

namespace kb {

// In both, `system` is the folder that holds proc/ and sys/.

// CPUs that affinity and the cgroup quotas allow.
unsigned usable_cpus(const std::string& system = "");

// How many things to do at once: `requested` unless it is 0, else MAX_JOBS, else usable_cpus().
unsigned usable_threads(unsigned requested);

// How many programs can run at once within the limit on open files, which it raises if it must.
unsigned programs_that_fit(unsigned wanted);

// Bytes that can be taken without swapping or reaching a cgroup's limit.
uint64_t free_memory(const std::string& system = "");

// The pool of job slots of the make that started us. Every process has one slot for free, and takes
// a token from the pool for each further one.
class Jobserver {
 public:
  // Joins the pool that MAKEFLAGS names, as a FIFO (make 4.4) or as a pipe (before that).
  static std::optional<Jobserver> join();

  bool try_take();
  void give_back();
  size_t tokens() const { return tokens_.size(); }

 private:
  explicit Jobserver(Descriptor pool) : pool_(std::move(pool)) {}

  Descriptor pool_;
  std::string tokens_;  // make wants the same bytes back
};

}  // namespace kb
