// The rows of each op: from its tables and the user's overlays, or from its matrix.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "aot/manifest/project.h"
#include "tuning/tables/tables.h"

namespace aot {

// A user's table, laid over those of an op.
struct Overlay {
  std::string op;
  std::string path;
};

// Each argument is OP=PATH, or a file or folder whose files' names tell their ops.
std::vector<Overlay> find_overlays(const Project& project, std::span<const std::string> arguments,
                                   kb::Diagnostics& diagnostics);

tuning::Tables read_op_tables(const Project& project, const OpSpec& op,
                              std::span<const Overlay> overlays, const tuning::ReadOptions& options,
                              kb::Diagnostics& diagnostics);

// Reports each column that the manifest names in vain. `read` lacks the ops that a profile left
// out.
void check_mentions(const Manifest& manifest,
                    const std::map<const OpSpec*, const tuning::Tables*>& read,
                    kb::Diagnostics& diagnostics);

}  // namespace aot
