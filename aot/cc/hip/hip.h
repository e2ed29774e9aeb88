// A HIP command is a pass for each arch and one for the host. They run side by side and are cached
// apart. The finished object is cached too, so that a hit need not even ask the driver.
#pragma once

#include <set>

#include "aot/cc/hip/shared_header.h"

namespace aot::cc {

class HipCompiler {
 public:
  explicit HipCompiler(Workspace& workspace) : workspace_(workspace) {}

  // The `skipped` arches get a placeholder.
  Result compile(const Invocation& invocation, const std::set<std::string>& skipped);

  // Whether the plain command, given the same ID for the unit, writes the same bytes.
  bool is_as_plain(const Invocation& invocation, const Product& product) const;

  // Those that passes failed with. If the plain command then succeeds, they were the cause.
  std::vector<SharedHeader> suspect_headers;

 private:
  Result compile_passes(const Invocation& invocation, const std::set<std::string>& skipped,
                        const std::optional<CommandKey>& key);

  Workspace& workspace_;
};

}  // namespace aot::cc
