// Which row wins where several fit. Ranks decide that, but two builds' ranks cannot be compared.
#pragma once

#include <string>
#include <vector>

#include "bundler/model/contents.h"

namespace bundler {

// A try for which two tables prefer different rows, though each holds both. All three are keys.
struct RankConflict {
  std::string tried;
  std::string first_winner;
  std::string second_winner;
};

// The tries are those of each row's own key, in each step.
std::vector<RankConflict> find_rank_conflicts(const kb::Schema& schema,
                                              const std::vector<Row>& first,
                                              const std::vector<Row>& second);

}  // namespace bundler
