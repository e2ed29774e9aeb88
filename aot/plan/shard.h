// A shard is a bundle with some of the rows, so that `merge` can put the shards together.
#pragma once

#include <string>

#include "aot/plan/plan.h"

namespace aot {

struct Shard {
  unsigned number = 1;  // from 1 to `count`
  unsigned count = 1;
};

// Reads "I/N", or throws a UsageError.
Shard parse_shard(const std::string& text);

// Jobs are dealt out in turn. A row belongs to the shard of its first job, which then runs the
// row's other jobs too. What needs no job goes to the first shard.
Plan shard_of(Plan plan, Shard shard);

}  // namespace aot
