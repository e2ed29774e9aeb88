#include "aot/manifest/pattern.h"

#include <algorithm>

#include <fmt/core.h>
#include <re2/re2.h>

#include "support/error.h"
#include "support/host/identifier.h"
#include "support/host/regex.h"
#include "support/text.h"

namespace aot {
namespace {

// The name between `open` and `close`, if `text` starts with one.
std::string_view leading_name(std::string_view text, std::string_view open,
                              std::string_view close) {
  if (!text.starts_with(open)) return "";
  const size_t end = text.find(close);
  if (end == std::string_view::npos) return "";
  const std::string_view name = text.substr(open.size(), end - open.size());
  return kb::is_identifier(name) ? name : "";
}

bool looks_like_option(std::string_view value) {
  static const RE2 negative_number(R"(-\d+(\.\d+)?)");
  return value.starts_with('@') ||
         (value.starts_with('-') && !RE2::FullMatch(kb::piece(value), negative_number));
}

std::string_view objection(std::string_view value, Pattern::Use use, bool is_first) {
  if (use != Pattern::Use::text && is_first && looks_like_option(value)) {
    return "it would be taken for an option";
  }
  if (use == Pattern::Use::code && !kb::has_only_alphanumerics_and("_.:+-", value)) {
    return "source code takes only names and numbers";
  }
  if (use == Pattern::Use::path &&
      (!kb::has_only_alphanumerics_and("_.+-", value) || value.starts_with('.'))) {
    return "a path takes only plain names";
  }
  return "";
}

const std::string& mapped(const std::string& value, const std::string& name,
                          const std::map<std::string, std::string>& map) {
  if (const auto exact = map.find(value); exact != map.end()) return exact->second;
  for (const auto& [cell, text] : map) {
    if (kb::equal_ignoring_case(cell, value)) return text;
  }
  throw kb::Error(fmt::format(
      "the provider's map for {{{}}} has no entry for {}, only for {}", name, kb::quote(value),
      kb::join(map, ", ", [](const auto& entry) { return kb::quote(entry.first); })));
}

}  // namespace

Pattern::Pattern(std::string_view text, Use use, std::string place)
    : use_(use), place_(std::move(place)) {
  while (!text.empty()) {
    if (const std::string_view plain = leading_name(text, "{{", "}}"); !plain.empty()) {
      literals_.back() += text.substr(1, plain.size() + 2);
      text.remove_prefix(plain.size() + 4);
    } else if (const std::string_view name = leading_name(text, "{", "}"); !name.empty()) {
      names_.emplace_back(name);
      literals_.emplace_back();
      text.remove_prefix(name.size() + 2);
    } else {
      literals_.back() += text.front();
      text.remove_prefix(1);
    }
  }
}

std::string Pattern::fill(const Values& values, const Maps& maps) const {
  std::string filled = literals_.front();
  for (size_t i = 0; i < names_.size(); ++i) {
    std::string value = values(names_[i]);
    if (const auto map = maps.find(names_[i]); map != maps.end()) {
      value = mapped(value, names_[i], map->second);
    } else if (const std::string_view why = objection(value, use_, filled.empty()); !why.empty()) {
      throw kb::Error(fmt::format("{} cannot stand for {{{}}} at {}: {}", kb::quote(value),
                                  names_[i], place_, why));
    }
    filled.append(value).append(literals_[i + 1]);
  }
  return filled;
}

}  // namespace aot
