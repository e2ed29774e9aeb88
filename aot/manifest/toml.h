// A TOML document as a plain tree in which every value knows its place. Only toml.cpp sees the
// parser, which is slow to compile.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace aot {

// Each accessor throws an Error at the value's place if the value is of another kind.
struct TomlValue {
  enum class Kind { text, integer, number, boolean, date, list, table };

  Kind kind = Kind::table;
  std::string name;                 // its key, or that of the list which holds it
  std::string place;                // "aot.toml:12"
  std::string scalar;               // the value as text
  std::vector<TomlValue> children;  // in the order of the file

  const std::string& text() const;
  const std::string& any_scalar() const;
  int64_t integer() const;
  bool boolean() const;
  std::span<const TomlValue> list() const;
  std::vector<std::string> texts() const;
  std::span<const TomlValue> entries() const;

  const TomlValue* find(std::string_view key) const;
  const TomlValue& get(std::string_view key) const;
  void allow_only(const std::vector<std::string_view>& keys) const;

  [[noreturn]] void refuse(const std::string& why) const;
};

TomlValue parse_toml(std::string_view bytes, const std::string& name);

}  // namespace aot
