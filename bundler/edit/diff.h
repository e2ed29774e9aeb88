#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bundler/input/code_object.h"
#include "bundler/model/contents.h"

namespace bundler {

// Something that two bundles do not agree on. What one of them lacks has no description there.
struct Change {
  std::string kind;  // "target", "op", "row", "winner", "default", "variant", "object" or "kernel"
  std::string target;
  std::string owner;  // a row's op, or a kernel's object
  std::string name;
  std::optional<std::string> before;
  std::optional<std::string> after;
  std::optional<KernelInfo> kernel_before;
  std::optional<KernelInfo> kernel_after;
};

// Every difference in what the bundles serve, sorted; how they are compressed is none. An object
// that changed is followed by those of its kernels that came, went, or have other instructions or
// resources.
std::vector<Change> diff(const Contents& before, const Contents& after);

}  // namespace bundler
