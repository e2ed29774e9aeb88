// Takes one understood command from its lookup to its outputs.
#pragma once

#include "aot/cc/hip/hip.h"
#include "aot/cc/siblings.h"

namespace aot::cc {

struct UnitOutcome {
  Result result;  // if it is done, the object and the depfile are written
  std::set<std::string> skipped;
  bool differs_from_plain = false;
  std::vector<SharedHeader> suspect_headers;
  std::vector<Sibling> lacking;  // they must now be compiled again, for more arches
};

UnitOutcome build_unit(const Invocation& invocation, const Settings& settings,
                       const std::string& cache_folder, const Journal& journal);

}  // namespace aot::cc
