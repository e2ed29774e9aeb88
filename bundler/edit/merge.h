#pragma once

#include <string>
#include <vector>

#include "bundler/model/contents.h"

namespace bundler {

struct MergeInput {
  std::string place;
  Contents contents;
};

// The union of the inputs, row by row and object by object, whatever their order. What several hold
// must be the same in each; otherwise it throws an Error that names the conflicts. So it does
// for a shard without all the others of its build.
Contents merge(const std::vector<MergeInput>& inputs);

}  // namespace bundler
