#pragma once

#include <string>

namespace aot {

struct Finding {
  // A warning is about something that the user may not need, such as a compiler on a server.
  enum class Level { ok, warning, problem };

  Level level;
  std::string subject;
  std::string text;
  std::string cure;  // empty only if it is ok
};

}  // namespace aot
