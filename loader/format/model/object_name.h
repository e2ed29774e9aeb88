#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace kb {

// Why `name` cannot be stored, or written below a folder without leaving it. Nothing if it can.
std::optional<std::string> object_name_fault(std::string_view name);

}  // namespace kb
