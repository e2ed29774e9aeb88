// HIP fails on a GPU that an offload bundle has no entry for, and on every GPU after it. So `slim`
// leaves a placeholder for each object that it takes out: an ELF file for the same target, which
// HIP accepts at the start, and which has no kernel.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "support/mapped_file.h"

namespace bundler {

// `object` is at least the header of an AMDGPU code object. Its placeholder cannot be loaded,
// unless it is to define managed variables: HIP looks those up on every GPU, and aborts if it
// cannot.
std::string placeholder_for(kb::Bytes object, std::span<const std::string> managed_variables);

bool is_placeholder(kb::Bytes bytes);  // its header is enough
std::vector<std::string> managed_variables_of(kb::Bytes object);

}  // namespace bundler
