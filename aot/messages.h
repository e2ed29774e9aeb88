// What the program says on standard error, and the wording of amounts.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "support/error.h"
#include "support/host/diagnostics.h"

namespace aot {

// "place: error: cause", as compilers write it. With no place, the program's name stands there.
void print_error(const kb::Error& error);
void print_warning(std::string_view place, std::string_view text);
void print_note(std::string_view text);
void print_diagnostic(kb::Severity severity, const kb::Error& message);

std::string show_count(uint64_t count);                      // "54,013"
std::string counted(uint64_t count, std::string_view noun);  // "1 row", "54,013 rows"
std::string show_bytes(uint64_t bytes);                      // "1.93 MB"

}  // namespace aot
