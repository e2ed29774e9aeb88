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

bool reaches(const Coverage& coverage, double percent, bool all_targets,
             kb::Diagnostics& diagnostics) {
  std::map<std::pair<std::string, kb::Target>, std::map<kb::ShownKey, kb_match>> groups;
  for (const OpCoverage& op : coverage.ops) {
    for (const CoveredShape& shape : op.shapes) {
      const auto& [arch, cu_count] = shape.target;
      if (all_targets && !arch.empty() && cu_count != 0) {
        groups[{op.name, shape.target}][shape.key] = shape.own_match;
        continue;
      }
      for (size_t i = 0; i < coverage.targets.size(); ++i) {
        const kb::Target& target = coverage.targets[i];
        if ((arch.empty() || kb::plain_arch(arch) == kb::plain_arch(target.arch)) &&
            (cu_count == 0 || cu_count == target.cu_count)) {
          groups[{op.name, target}][shape.key] = shape.matches[i];
        }
      }
    }
  }
  bool is_reached = true;
  const auto fail = [&](const std::string& cause) {
    diagnostics.print(kb::Severity::error, kb::Error(cause));
    is_reached = false;
  };
  if (groups.empty()) fail("--fail-under has no shape to look up on these targets");
  for (const auto& [group, shapes] : groups) {
    const auto own = std::ranges::count_if(shapes, [](const auto& shape) {
      return shape.second == KB_MATCH_EXACT || shape.second == KB_MATCH_ROUNDED;
    });
    if (static_cast<double>(own) * 100 / static_cast<double>(shapes.size()) >= percent) continue;
    fail(fmt::format("in {} on {}, {} of {} have a row of their own, which is under {}%",
                     kb::printable(group.first), group.second.str(), kb::show_count(own),
                     kb::counted(shapes.size(), "shape"), percent));
  }
  return is_reached;
}

}  // namespace aot
