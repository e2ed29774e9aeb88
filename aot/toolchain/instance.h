// How a kernel template becomes a job: one fixed source takes the address of whatever a macro
// names, and the template's own source is included before it. So no text from a table is ever
// written into a file, and the command alone says which kernel it builds.
#pragma once

#include <string>

#include "aot/toolchain/toolchain.h"

namespace aot {

// Makes sure that the fixed source is in `folder`, and returns its path.
std::string write_instance_source(const std::string& folder);
std::string instance_flag(const SourceRecipe& recipe);
Arguments define_flags(const SourceRecipe& recipe);

// With this, the fixed source also defines a pointer to the instantiation.
constexpr const char* probe_flag = "-DAITER_AOT_PROBE";

// Which of the `symbols` that pointer leads to; empty if the listing has none.
std::string instance_in(std::string_view listing, const std::vector<std::string>& symbols);

// The job's code as text; empty if that fails.
std::string list_code(const Job& job, const Toolchain& toolchain, const JobContext& context);

// Which of the `symbols` the job's instantiation is. Template arguments have too many spellings to
// compare as text, so the compiler is asked what a pointer to the kernel points to.
std::string resolve_instance(const Job& job, const std::vector<std::string>& symbols,
                             const Toolchain& toolchain, const JobContext& context);

// The parts of the key that every compiler of sources has.
CommandKey source_key(std::string_view compiler, const Job& job, const Anchors& project,
                      const Id& tools);

// Throws unless the instantiation is one expression, and each define is one macro.
void check_recipe_text(const SourceRecipe& recipe);

}  // namespace aot
