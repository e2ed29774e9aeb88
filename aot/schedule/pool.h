// The job slots and the memory that all the compiler launchers of one machine share. There is no
// server: a lease is a lock on a range of one file, so it ends when its holder does.
#pragma once

#include <cstdint>
#include <string>

#include "support/descriptor.h"

namespace aot {

class Pool {
 public:
  using Lease = kb::Descriptor;

  // With a `memory` of 0, the budget is what was free when the pool was last idle.
  Pool(std::string path, unsigned slots, uint64_t memory);

  // Waits for a slot and for so many bytes. What exceeds the budget gets the pool to itself.
  Lease take(uint64_t bytes) const;

  // The most that a job has used since the pool last stood unused for a minute; 0 if not known.
  uint64_t peak() const;
  void report_peak(uint64_t bytes) const;

 private:
  std::string path_;
  unsigned slots_;
  uint64_t memory_;
};

}  // namespace aot
