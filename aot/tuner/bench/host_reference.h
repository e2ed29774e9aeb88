// A reference that is the user's command or function. Each array is a file, which it may change.
#pragma once

#include "aot/tuner/bench/user_code.h"
#include "aot/tuner/gpu/workload.h"

namespace aot {

class HostReference {
 public:
  HostReference(const BenchSetup& setup, const LaunchSpec& spec, kb::Seconds limit);

  Id identity(const Shape& shape);

  // Gives each output its `expected`, or throws.
  void compute(const Trial& trial, std::vector<Array>& arrays);

 private:
  llvm::json::Array describe(const Trial& trial, const std::vector<Array>& arrays) const;
  std::string path_of(const Array& array) const { return folder_ + "/" + array.name; }

  const LaunchSpec& spec_;
  std::string folder_;
  std::optional<UserCommand> command_;
  std::optional<UserFunction> function_;
};

}  // namespace aot
