// What a generator's job and a [[generate]] step have in common.
#pragma once

#include "aot/toolchain/toolchain.h"

namespace aot {

// Python would otherwise write among the inputs.
constexpr const char* no_bytecode = "PYTHONDONTWRITEBYTECODE=1";

// Throws if `name` is no program.
Id program_id(const std::string& name, const std::string& root, const Store& store);

// The declared inputs, and each file that an argument names, such as a script. Throws if one of the
// declared is not a file.
Arguments inputs_of(const CommandRecipe& recipe, const std::string& root);

Arguments arguments_of(const CommandRecipe& recipe, const std::string& output);

}  // namespace aot
