// Clang's driver only starts other programs: the compiler proper, and then the linker. Their
// command lines say where headers were looked for and which libraries went in, which no depfile
// does.
#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "aot/cache/inputs.h"
#include "aot/job/job.h"

namespace aot {

using Steps = std::vector<Arguments>;

// Reads what -### prints, and what CC_PRINT_OPTIONS logs.
Steps parse_steps(std::string_view text);

// The word after the flag, or the end.
auto value_of(auto& step, std::string_view flag) {
  const auto found = std::ranges::find(step, flag);
  return found == step.end() ? found : found + 1;
}

// Each is a whole word, or ends in '=' or in a space, to go with the value that follows.
void remove_flags(Arguments& step, std::initializer_list<std::string_view> flags);
void remove_search_path(Arguments& step);

// All but the headers themselves, and the files below `scratch`.
Reads reads_of(const Steps& steps, const std::string& root, const std::string& scratch);

// The folders of the search path, as the compiler goes through them for <header>.
Arguments ordered_search_path(const Arguments& step);

// The folders that the driver itself put on the search path: clang's, the C++ library's and HIP's.
Arguments system_folders(const Arguments& step);

// Whether these are just `compiler` and a linker, which we can then start ourselves.
bool is_compile_and_link(const Steps& steps, const std::string& compiler);

// The compiler's step in two: one that writes the source's IR as text, before any pass has run, and
// one that goes on from that file. Empty if the step does not turn HIP into code.
Steps split_at_ir(const Arguments& step, const Arguments& more_flags, const std::string& ir);

// Those two steps, made to turn another source into another object.
Steps retarget(Steps steps, const Arguments& more_flags, const std::string& source,
               const std::string& unlinked, const std::string& object);

}  // namespace aot
