#pragma once

#include <string>
#include <vector>

namespace aot {

// The prerequisites of the rule that a compiler wrote for make.
std::vector<std::string> parse_depfile(std::string_view text);

// Such a rule, laid out as that compiler would.
struct DepfileRule {
  enum class Layout { clang, nvcc };
  Layout layout = Layout::clang;
  std::vector<std::string> targets;  // as make is to read them
  bool has_phony_rules = false;      // one for each prerequisite but the first

  std::string text(const std::vector<std::string>& prerequisites) const;
};

std::string escaped_for_make(std::string_view path);

}  // namespace aot
