// The parts of a manifest that say where code comes from: [[op.provider]] and [[generate]].
#pragma once

#include "aot/manifest/manifest.h"
#include "aot/manifest/toml.h"

namespace aot {

// What fills the placeholders of an untuned op is the manifest's own, so it may be any code.
Provider read_provider(const TomlValue& fields, bool is_tuned);

std::vector<GenerateStep> read_generate_steps(const TomlValue& root,
                                              const std::map<std::string, std::string>& folders);

// Gives each {generated.NAME} in the value its folder. Only the `steps` may be named.
void place_generated(TomlValue& value, const std::vector<GenerateStep>& steps,
                     const std::map<std::string, std::string>& folders);

}  // namespace aot
