#include "aot/manifest/toml.h"

#include <algorithm>

#include <fmt/core.h>
#include <llvm/ADT/StringRef.h>

#define TOML_ENABLE_FORMATTERS 0
#include <toml++/toml.h>

#include "support/error.h"
#include "support/host/text_file.h"
#include "support/text.h"

namespace aot {
namespace {

using Kind = TomlValue::Kind;

constexpr ptrdiff_t max_dots_in_a_line = 2048;

TomlValue convert(const toml::node& node, std::string name, const std::string& file) {
  TomlValue value = {.name = std::move(name),
                     .place = fmt::format("{}:{}", file, std::max(node.source().begin.line, 1U))};
  const auto set = [&](Kind kind, std::string scalar = "") {
    value.kind = kind;
    value.scalar = std::move(scalar);
  };
  if (const auto* table = node.as_table()) {
    std::vector<std::pair<const toml::key*, const toml::node*>> entries;
    for (const auto& [key, child] : *table) entries.emplace_back(&key, &child);
    std::ranges::sort(entries, [](const auto& a, const auto& b) {
      return a.first->source().begin < b.first->source().begin;
    });
    for (const auto& [key, child] : entries) {
      value.children.push_back(convert(*child, std::string(key->str()), file));
    }
  } else if (const auto* list = node.as_array()) {
    set(Kind::list);
    for (const toml::node& child : *list)
      value.children.push_back(convert(child, value.name, file));
  } else if (const auto* text = node.as_string()) {
    set(Kind::text, text->get());
  } else if (const auto* integer = node.as_integer()) {
    set(Kind::integer, std::to_string(integer->get()));
  } else if (const auto* number = node.as_floating_point()) {
    set(Kind::number, fmt::format("{:#}", number->get()));
  } else if (const auto* boolean = node.as_boolean()) {
    set(Kind::boolean, boolean->get() ? "true" : "false");
  } else {
    set(Kind::date);
  }
  if ((value.name + value.scalar).find('\0') != std::string::npos) value.refuse("text holds a NUL");
  return value;
}

void require(const TomlValue& value, Kind kind, std::string_view wanted) {
  if (value.kind != kind) value.refuse(fmt::format("{} must be {}", kb::quote(value.name), wanted));
}

}  // namespace

const std::string& TomlValue::text() const {
  require(*this, Kind::text, "text in quotes");
  return scalar;
}

const std::string& TomlValue::any_scalar() const {
  if (kind > Kind::boolean) refuse(kb::quote(name) + " must be text, a number, true or false");
  return scalar;
}

int64_t TomlValue::integer() const {
  require(*this, Kind::integer, "an integer");
  return *kb::parse_integer<int64_t>(scalar);
}

bool TomlValue::boolean() const {
  require(*this, Kind::boolean, "true or false");
  return scalar == "true";
}

std::span<const TomlValue> TomlValue::list() const {
  require(*this, Kind::list,
          kind == Kind::table ? "a list: write its heading in [[double brackets]]" : "a list");
  return children;
}

std::vector<std::string> TomlValue::texts() const {
  std::vector<std::string> texts;
  for (const TomlValue& item : list()) texts.push_back(item.text());
  return texts;
}

std::span<const TomlValue> TomlValue::entries() const {
  require(*this, Kind::table, "a table");
  return children;
}

const TomlValue* TomlValue::find(std::string_view key) const {
  const auto found = std::ranges::find(entries(), key, &TomlValue::name);
  return found != entries().end() ? &*found : nullptr;
}

const TomlValue& TomlValue::get(std::string_view key) const {
  const TomlValue* const value = find(key);
  if (value == nullptr) {
    refuse(
        fmt::format("{} needs the key '{}'", name.empty() ? "the manifest" : "this " + name, key));
  }
  return *value;
}

void TomlValue::allow_only(const std::vector<std::string_view>& keys) const {
  for (const TomlValue& entry : entries()) {
    if (std::ranges::count(keys, entry.name) != 0) continue;
    const auto distance = [&](std::string_view key) {
      return llvm::StringRef(key).edit_distance_insensitive(entry.name, true, 3);
    };
    const std::string_view nearest = std::ranges::min(keys, {}, distance);
    entry.refuse("unknown key " + kb::quote(entry.name) +
                 (distance(nearest) <= 2 ? "; did you mean " + kb::quote(nearest) + "?"
                                         : "; the keys here are " + kb::join(keys, ", ")));
  }
}

void TomlValue::refuse(const std::string& why) const { throw kb::Error(place, why); }

TomlValue parse_toml(std::string_view bytes, const std::string& name) {
  const std::string text = kb::decode_text(bytes, name);
  // The parser bounds how deeply values nest, but not dotted keys, and it recurses on both.
  size_t number = 0;
  for (const std::string_view line : kb::split(text, "\n")) {
    ++number;
    if (std::ranges::count(line, '.') <= max_dots_in_a_line) continue;
    throw kb::Error(fmt::format("{}:{}", name, number),
                    fmt::format("a line may hold at most {} dots: split it", max_dots_in_a_line));
  }
  try {
    return convert(toml::parse(text), "", name);
  } catch (const toml::parse_error& error) {
    throw kb::Error(fmt::format("{}:{}", name, error.source().begin.line),
                    std::string(error.description()));
  }
}

}  // namespace aot
