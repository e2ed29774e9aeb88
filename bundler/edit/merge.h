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
// must be the same in each; otherwise it throws an Error that names the conflicts.
Contents merge(const std::vector<MergeInput>& inputs);

// The project name of one part of a build. merge() wants every part, and gives the whole its name.
std::string shard_name(const std::string& project, unsigned number, unsigned count);
bool is_shard_name(std::string_view project);

}  // namespace bundler
