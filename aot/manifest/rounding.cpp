#include "aot/manifest/rounding.h"

#include <algorithm>
#include <optional>
#include <utility>

#include <fmt/core.h>

#include "aot/manifest/embedded.h"
#include "support/error.h"
#include "support/text.h"

namespace aot {
namespace {

using Key = std::span<const std::string>;
using Action = kb::Band::Action;

std::optional<uint32_t> find_column(Key key, std::string_view name) {
  const auto found = std::ranges::find_if(
      key, [&](const std::string& column) { return kb::equal_ignoring_case(column, name); });
  return found != key.end() ? std::optional<uint32_t>(found - key.begin()) : std::nullopt;
}

uint32_t key_column(Key key, const std::string& name, const TomlValue& mention) {
  const std::optional<uint32_t> column = find_column(key, name);
  if (!column) mention.refuse(kb::quote(name) + " is not in the key, " + kb::join(key, ", "));
  return *column;
}

const TomlValue& find_rule(const TomlValue& name, const TomlValue* own_rules) {
  static const TomlValue built_in =
      parse_toml(embedded_file("tuning/presets/rounding.toml"), "rounding.toml").get("rounding");
  std::vector<std::string> known;
  for (const TomlValue* rules : {own_rules, &built_in}) {
    for (const TomlValue& rule : rules ? rules->entries() : std::span<const TomlValue>()) {
      if (rule.name == name.text()) return rule;
      known.push_back(rule.name);
    }
  }
  name.refuse(fmt::format("there is no rounding rule {}; there are {}", kb::quote(name.text()),
                          kb::join(known, ", ")));
}

// Nothing if the band depends on a column that this op does not have.
std::optional<kb::Band> read_band(const TomlValue& fields, uint32_t column, Key key) {
  fields.allow_only({"min", "max", "if_above", "multiple_of", "power_of", "value"});
  kb::Band band = {.column = column};
  if (const TomlValue* min = fields.find("min")) band.min = min->integer();
  if (const TomlValue* max = fields.find("max")) band.max = max->integer();
  if (band.min > band.max) fields.refuse("the band's min is above its max");
  for (const auto& [name, action] : {std::pair("multiple_of", Action::up_to_multiple),
                                     {"power_of", Action::up_to_power_of_two},
                                     {"value", Action::replace}}) {
    const TomlValue* const operand = fields.find(name);
    if (operand == nullptr) continue;
    if (band.action != Action::keep) fields.refuse("a band rounds in one way only");
    band.action = action;
    band.operand = operand->integer();
  }
  if (band.action == Action::up_to_multiple && band.operand <= 0) {
    fields.refuse("multiple_of must be positive");
  }
  if (band.action == Action::up_to_power_of_two && std::exchange(band.operand, 0) != 2) {
    fields.refuse("power_of must be 2");
  }
  if (const TomlValue* guard = fields.find("if_above")) {
    if (guard->entries().size() != 1) guard->refuse("if_above names one column");
    const TomlValue& limit = guard->entries().front();
    const std::optional<uint32_t> guard_column = find_column(key, limit.name);
    if (limit.integer() == kb::Band::highest || !guard_column) return std::nullopt;
    band.guard_column = *guard_column;
    band.guard_min = limit.integer() + 1;
  }
  return band;
}

// Each of `steps`, followed in turn by each try of the rule.
std::vector<kb::Step> with_rule(const std::vector<kb::Step>& steps, const TomlValue& rule,
                                uint32_t column, Key key) {
  if (rule.list().empty()) rule.refuse("a rounding rule needs at least one try");
  std::vector<kb::Step> output;
  for (const kb::Step& outer : steps) {
    for (const TomlValue& bands : rule.list()) {
      kb::Step step = outer;
      for (const TomlValue& fields : bands.list()) {
        if (const auto band = read_band(fields, column, key)) step.bands.push_back(*band);
      }
      if (bands.list().empty() || step != outer) output.push_back(std::move(step));
    }
  }
  return output;
}

}  // namespace

void check_rounding_rule(const TomlValue& rule) { with_rule({kb::Step{}}, rule, 0, {}); }

std::vector<kb::Step> read_steps(const TomlValue& op, Key key, const TomlValue* rules) {
  const auto check_size = [&](size_t steps) {
    if (steps <= kb::max_steps) return;
    op.refuse(fmt::format("a lookup may make at most {} tries", kb::max_steps));
  };
  std::vector<kb::Step> roundings = {kb::Step{}};
  if (const TomlValue* round = op.find("round")) {
    for (const TomlValue& entry : round->entries()) {
      roundings =
          with_rule(roundings, find_rule(entry, rules), key_column(key, entry.name, entry), key);
      check_size(roundings.size());
    }
  }
  std::vector<uint32_t> ignored_sets = {0};
  if (const TomlValue* retries = op.find("retry_without")) {
    for (const TomlValue& column : retries->list()) {
      if (column.text() == "cu_num") continue;  // settled when the tables are built
      ignored_sets.push_back(ignored_sets.back() | 1U << key_column(key, column.text(), column));
    }
  }
  check_size(roundings.size() * ignored_sets.size());
  std::vector<kb::Step> steps;
  for (const kb::Step& rounding : roundings) {
    for (const uint32_t ignored : ignored_sets) steps.push_back({ignored, rounding.bands});
  }
  return steps;
}

}  // namespace aot
