// A library's header may warn, as with #warning. A unit that loads it precompiled would not, so its
// messages are put together from the preprocessor's and the compiler's.
#pragma once

#include <string>
#include <string_view>

namespace aot::cc {

// The line of each warning and remark, without the includes that led there.
std::string warning_lines(std::string_view messages);

// As clang would have printed them in one run, with one count at the end.
std::string joined_messages(std::string first, std::string second);

}  // namespace aot::cc
