// One lookup through the loader, with all that it found copied out as text.
#pragma once

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "loader/lookup/bundle.h"

namespace aot {

struct LookupAnswer {
  using Pairs = std::vector<std::pair<std::string, std::string>>;
  struct Kernel {
    std::string name;
    std::string object;  // empty for an external kernel
    Pairs settings;
    std::vector<std::string> unit_objects;
    std::string arch;  // of the object that the GPU would load, or else of the table
    std::string symbol;
    std::string bundle;  // of several, the one that its code comes from
  };

  kb_match match = KB_MATCH_NONE;
  kb::Target target;
  kb::Target tuned_for;
  std::string bundle;  // of several, the one that the row comes from
  Pairs cells;
  std::vector<Kernel> kernels;

  std::vector<kb::ShownKey> tried;
  std::set<std::string> bundle_targets;
  std::vector<kb::Target> held_by;
  std::string explanation;
};

// An arch that the bundle holds nothing for is a miss like any other.
LookupAnswer look_up(kb::Bundle& bundle, const std::string& op, const kb::Gpu& gpu, uint32_t flags,
                     const kb::ShownKey& key);

const char* name_of(kb_match match);

}  // namespace aot
