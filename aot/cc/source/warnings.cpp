#include "aot/cc/source/warnings.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include "support/text.h"

namespace aot::cc {

std::string warning_lines(std::string_view messages) {
  std::string lines;
  for (const std::string_view line : kb::split(messages, "\n")) {
    if (kb::mentions(line, "warning: ") || kb::mentions(line, "remark: "))
      lines.append(line) += '\n';
  }
  return lines;
}

std::string joined_messages(std::string first, std::string second) {
  static const RE2 count_line(R"((?m)^(\x1b\[0m|)(\d+) warnings?( generated.*\n))", RE2::Latin1);
  int total = 0;
  std::string ending;
  for (std::string* messages : {&first, &second}) {
    if (int count = 0; RE2::PartialMatch(*messages, count_line, nullptr, &count, &ending))
      total += count;
    RE2::Replace(messages, count_line, "\\1");
  }
  const std::string count = fmt::format("{} warning{}{}", total, total == 1 ? "" : "s", ending);
  return first + second + (total == 0 ? "" : count);
}

}  // namespace aot::cc
