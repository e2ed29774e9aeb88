// The text of the files that people write: tables and manifests.
#pragma once

#include <string>
#include <string_view>

namespace kb {

// UTF-8, or UTF-16 with its byte order mark, as UTF-8 with no mark and "\n" for every line end.
// Anything else is an Error at `name`.
std::string decode_text(std::string_view bytes, const std::string& name);

}  // namespace kb
