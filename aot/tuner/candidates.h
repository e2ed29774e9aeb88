// What is worth trying for a shape: the combinations that the manifest declares and admits.
#pragma once

#include "aot/tuner/bench/bench.h"

namespace aot {

struct Candidate {
  std::string place;
  std::string kernel;
  std::vector<std::string> config;  // the cells of its row
  Scope axes;
  bool is_default = false;
};

// The columns of a tuned row, beyond its key.
std::vector<std::string> config_columns(const OpSpec& op);

class Candidates {
 public:
  // Where kernels are `named`, only those and the default kernel are tried.
  Candidates(const OpSpec& op, const kb::Schema& schema, kb::Target target,
             std::vector<std::string> named);

  size_t combinations() const { return combinations_.size(); }

  // The default kernel comes first. No two make the same row.
  std::vector<Candidate> for_shape(const Shape& shape) const;

  std::string describe(const Candidate& candidate) const;  // "gemm_64x64 splitK=2"

 private:
  struct Combination {
    const CandidateSpec* spec;
    Scope axes;
  };

  Candidate make(const Shape& shape, const std::string& place, const Scope& axes,
                 std::string kernel) const;
  std::vector<Candidate> with_name(const std::string& name, const Shape& shape,
                                   const std::vector<Candidate>& admitted,
                                   const std::vector<Candidate>& others) const;

  const OpSpec& op_;
  const kb::Schema& schema_;
  kb::Target target_;
  std::vector<std::string> named_;
  std::vector<Combination> combinations_;
};

}  // namespace aot
