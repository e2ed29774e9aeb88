// Asks a transcript's questions about files again.
#pragma once

#include <map>
#include <string>

#include "support/host/glob.h"
#include "support/host/stamp.h"
#include "support/host/transcript.h"

namespace aot {

class Rechecker {
 public:
  // Whether the answer is the same. It marks a cache entry as used, and gives it its present stamp.
  bool holds(kb::Observation& observation);

  bool has_renewed_stamps() const { return has_renewed_stamps_; }

 private:
  bool is_same_entry(kb::Observation& file);

  kb::Stamper stamper_;
  std::map<std::string, kb::FileFinder> finders_;  // by root
  bool has_renewed_stamps_ = false;
};

}  // namespace aot
