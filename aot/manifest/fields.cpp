#include "aot/manifest/fields.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include "loader/gpu/target.h"
#include "support/error.h"
#include "support/host/identifier.h"
#include "support/text.h"

namespace aot {

std::string read_name(const TomlValue& value) {
  static const RE2 plain("[A-Za-z0-9_][A-Za-z0-9_.+-]{0,127}");
  if (!RE2::FullMatch(value.text(), plain)) {
    value.refuse(kb::quote(value.text()) +
                 " is not a plain name: up to 128 letters, digits and _.+-");
  }
  return value.text();
}

std::string read_arch(const TomlValue& value) {
  std::string arch = kb::to_lower(value.text());
  if (kb::find_arch(arch) == nullptr) value.refuse("unknown arch " + kb::quote(value.text()));
  return arch;
}

std::vector<std::string> texts_in(const TomlValue& table, std::string_view key) {
  const TomlValue* const value = table.find(key);
  return value != nullptr ? value->texts() : std::vector<std::string>();
}

std::span<const TomlValue> items_in(const TomlValue& table, std::string_view key) {
  const TomlValue* const value = table.find(key);
  return value != nullptr ? value->list() : std::span<const TomlValue>();
}

std::span<const TomlValue> entries_in(const TomlValue& table, std::string_view key) {
  const TomlValue* const value = table.find(key);
  return value != nullptr ? value->entries() : std::span<const TomlValue>();
}

bool flag_in(const TomlValue& table, std::string_view key) {
  const TomlValue* const value = table.find(key);
  return value != nullptr && value->boolean();
}

Pattern pattern_in(const TomlValue& table, std::string_view key, Pattern::Use use) {
  const TomlValue* const value = table.find(key);
  if (value == nullptr) return {};
  if (value->text().empty()) value->refuse(kb::quote(key) + " is empty");
  return {value->text(), use, value->place};
}

std::vector<Pattern> patterns_in(const TomlValue& table, std::string_view key, Pattern::Use use,
                                 std::string_view only) {
  std::vector<Pattern> patterns;
  for (const TomlValue& item : items_in(table, key)) {
    for (const std::string& name : patterns.emplace_back(item.text(), use, item.place).names()) {
      if (!only.empty() && name != only) {
        item.refuse(fmt::format("{{{}}} means nothing here; only {{{}}} does", name, only));
      }
    }
  }
  return patterns;
}

std::map<std::string, Pattern> named_patterns_in(const TomlValue& table, std::string_view key,
                                                 Pattern::Use use) {
  std::map<std::string, Pattern> patterns;
  for (const TomlValue& entry : entries_in(table, key)) {
    if (!kb::is_identifier(entry.name))
      entry.refuse(kb::quote(entry.name) + " is not a plain name");
    patterns[entry.name] = {entry.any_scalar(), use, entry.place};
  }
  return patterns;
}

}  // namespace aot
