// The files that the program carries: the built-in project, the preset and the rounding rules.
#pragma once

#include <algorithm>
#include <span>
#include <string_view>

namespace aot {

struct EmbeddedFile {
  std::string_view name;  // its path in the source tree
  std::string_view bytes;
};

std::span<const EmbeddedFile> embedded_files();

inline std::string_view embedded_file(std::string_view name) {
  return std::ranges::find(embedded_files(), name, &EmbeddedFile::name)->bytes;
}

}  // namespace aot
