// The generated files. A bundle's text enters them only as an identifier or an escaped literal.
#pragma once

#include <string>
#include <string_view>

#include "aot/stubs/interface.h"

namespace aot::stubs {

// How each starts, by which an earlier one is told from a file that someone wrote.
constexpr std::string_view cpp_banner = "// Written by `aiter-aot stubs`. Do not edit.\n";
constexpr std::string_view python_banner = "# Written by `aiter-aot stubs`. Do not edit.\n";

std::string cpp_header(const Interface& interface, const std::string& name_space);
std::string python_module(const Interface& interface);

}  // namespace aot::stubs
