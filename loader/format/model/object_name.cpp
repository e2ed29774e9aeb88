#include "loader/format/model/object_name.h"

#include "loader/format/model/limits.h"
#include "support/text.h"

namespace kb {

std::optional<std::string> object_name_fault(std::string_view name) {
  if (name.size() > max_name_size)
    return "the limit is " + std::to_string(max_name_size) + " bytes";
  if (std::ranges::any_of(name, is_control)) return "it has a control character";
  for (const std::string_view part : split(name, "/")) {
    if (part.empty() || part == "." || part == "..") return "it is not a plain relative path";
  }
  return std::nullopt;
}

}  // namespace kb
