#pragma once

#include <span>
#include <string>
#include <vector>

#include "aot/manifest/toml.h"
#include "loader/format/model/schema.h"

namespace aot {

// Throws if an entry of [rounding] is malformed, whether or not an op uses it.
void check_rounding_rule(const TomlValue& rule);

// The tries of a lookup, from an op's `round` and `retry_without`. `rules` is the manifest's own
// [rounding] table, if it has one.
std::vector<kb::Step> read_steps(const TomlValue& op, std::span<const std::string> key,
                                 const TomlValue* rules);

}  // namespace aot
