#include "aot/report/coverage_gate.h"

#include <charconv>

#include <fmt/core.h>

#include "support/host/amounts.h"
#include "support/host/usage_error.h"
#include "support/text.h"

namespace aot {

double parse_percent(const std::string& flag, std::string_view text) {
  const std::string number(kb::trim(text.substr(0, text.size() - (text.ends_with('%') ? 1 : 0))));
  double percent = -1;
  const char* const end = number.data() + number.size();
  if (std::from_chars(number.data(), end, percent).ptr == end && percent >= 0 && percent <= 100)
    return percent;
  throw kb::UsageError(flag, kb::quote(text) + " is not a percentage from 0 to 100, such as 99.5");
}

bool reaches(const Coverage& coverage, double percent, kb::Diagnostics& diagnostics) {
  size_t shapes = 0;
  for (const OpCoverage& op : coverage.ops) shapes += op.shapes.size();
  const auto fail = [&](const std::string& cause) {
    diagnostics.print(kb::Severity::error, kb::Error(cause));
    return false;
  };
  if (shapes == 0 || coverage.targets.empty())
    return fail("--fail-under has no shape to look up, or no target");
  bool is_reached = true;
  for (size_t target = 0; target < coverage.targets.size(); ++target) {
    size_t own = 0;
    for (const OpCoverage& op : coverage.ops)
      own += op.count_shapes(target, KB_MATCH_EXACT) + op.count_shapes(target, KB_MATCH_ROUNDED);
    if (static_cast<double>(own) * 100 / static_cast<double>(shapes) >= percent) continue;
    is_reached = fail(fmt::format("on {}, {} of {} have a row of their own, which is under {}%",
                                  coverage.targets[target].str(), kb::show_count(own),
                                  kb::counted(shapes, "shape"), percent));
  }
  return is_reached;
}

}  // namespace aot
