// The loader needs only libc, whose decoders depend on the host program's locale.
#pragma once

#include <cstddef>
#include <string_view>

namespace kb {

// The size of the UTF-8 character that starts `text`, or 0 if none does.
size_t utf8_size(std::string_view text);
bool is_utf8(std::string_view text);

}  // namespace kb
