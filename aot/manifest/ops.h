// One [[op]] of a manifest: its key, and its tables or its matrix.
#pragma once

#include "aot/manifest/manifest.h"
#include "aot/manifest/toml.h"

namespace aot {

// `root` is the whole manifest, whose [every_op] and [rounding] the op draws on.
OpSpec read_op(const TomlValue& own_fields, const TomlValue& root);

}  // namespace aot
