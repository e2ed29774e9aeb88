// Readers for the kinds of value that every part of a manifest has. An absent key reads as empty.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "aot/manifest/pattern.h"
#include "aot/manifest/toml.h"

namespace aot {

// Names of projects and ops go into file names.
std::string read_name(const TomlValue& value);
std::string read_arch(const TomlValue& value);

std::vector<std::string> texts_in(const TomlValue& table, std::string_view key);
std::span<const TomlValue> items_in(const TomlValue& table, std::string_view key);
std::span<const TomlValue> entries_in(const TomlValue& table, std::string_view key);
bool flag_in(const TomlValue& table, std::string_view key);

Pattern pattern_in(const TomlValue& table, std::string_view key, Pattern::Use use);
// Where `only` is given, it is the one placeholder that has a value.
std::vector<Pattern> patterns_in(const TomlValue& table, std::string_view key, Pattern::Use use,
                                 std::string_view only = "");
std::map<std::string, Pattern> named_patterns_in(const TomlValue& table, std::string_view key,
                                                 Pattern::Use use);

}  // namespace aot
