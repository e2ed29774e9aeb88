// Units that define the same kernel, as two that use one template do, have one handle for it, and
// HIP takes its code from whichever unit was linked first. So such units must have code for the
// same arches. No launcher sees more than its own unit, so each leaves a note for the others.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "aot/cache/store.h"
#include "support/host/process.h"

namespace aot::cc {

struct Sibling {
  std::string output;  // absolute
  std::set<std::string> kernels;
  std::set<std::string> built;  // arches
  std::set<std::string> skipped;

  // To compile it again.
  std::string folder;
  kb::Arguments command;
  kb::Arguments variables;
};

// The notes of one project, which outlast a build, as its objects do. It is one launcher's at a
// time.
class Siblings {
 public:
  Siblings(const Store& store, const std::string& project);

  // The other units that have one of its kernels, and whose objects are still there.
  std::vector<Sibling> of(const Sibling& unit) const;
  void add(const Sibling& unit) const;

 private:
  Id note_of(const std::string& output) const;

  const Store& store_;
  Id project_;
  kb::Descriptor lock_;
  std::string index_;  // each line has a kernel and a unit that once defined it
};

}  // namespace aot::cc
