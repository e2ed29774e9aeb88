// Edits a module of LLVM IR as text, since the compiler's LLVM need not be the one that we link.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace aot {

std::vector<std::string> kernels_in_ir(std::string_view module);

// Gives internal linkage to all that `kernels` cannot reach, so that the optimizer's first passes
// delete it. No instruction is touched.
std::string internalize_all_but(std::string_view module, const std::set<std::string>& kernels);

}  // namespace aot
