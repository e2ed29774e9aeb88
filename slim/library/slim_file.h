// Carries out a FilePlan, in two steps: its objects must be in a bundle before it can name that.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "bundler/model/contents.h"
#include "slim/elf/rewrite.h"
#include "slim/library/plan.h"

namespace slim {

// Where a file finds what it needs at run time.
struct Linkage {
  std::string targets;
  std::vector<std::string> folders;  // from its own folder first, then from those of links to it
  std::vector<shim::Part> parts;
};

struct ArchBytes {
  uint64_t before = 0;
  uint64_t in_file = 0;
  uint64_t in_bundle = 0;
};

class SlimFile {
 public:
  // Reads the code that moves, and throws Unsupported if write() would. The objects' names start
  // with `stem`.
  SlimFile(FilePlan plan, const std::string& stem);

  const FilePlan& plan() const { return plan_; }
  const std::vector<bundler::Object>& objects() const { return objects_; }

  // Returns the bytes of each target's code, but for those in the bundle.
  std::map<kb::TargetId, ArchBytes> write(const Linkage& linkage, const WriteAt& write) const;

 private:
  Edit start_edit(const Linkage& linkage) const;
  RewrittenContainer rewrite_unit(size_t index) const;

  FilePlan plan_;
  std::vector<bundler::Object> objects_;
  std::vector<size_t> first_objects_;  // of each unit
};

}  // namespace slim
