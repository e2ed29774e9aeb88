// The text of the files that people write: tables and manifests.
#pragma once

#include <string>
#include <string_view>

namespace kb {

constexpr std::string_view merge_conflict = "an unresolved merge conflict: keep one side of it";

// The bytes of a regular file. They are read and not mapped, since a tuner that truncates a mapped
// table would crash us. `kind`, such as "a table", is for the Error if there are over `limit`.
std::string read_input(const std::string& path, size_t limit, std::string_view kind);

// UTF-8, or UTF-16 with its byte order mark, as UTF-8 with no mark and "\n" for every line end.
// Anything else, or a merge conflict, is an Error at `name`.
std::string decode_text(std::string_view bytes, const std::string& name);

}  // namespace kb
