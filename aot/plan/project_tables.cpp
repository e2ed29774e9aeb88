#include "aot/plan/project_tables.h"

#include <algorithm>

#include <fmt/core.h>

#include "aot/plan/resolve.h"
#include "tuning/tables/selection.h"

namespace aot {

std::set<kb::Target> ProjectTables::resolve(const TargetList& list) const {
  std::set<kb::Target> targets = list.targets;
  if (!list.all) return targets;
  std::ranges::copy_if(named, std::inserter(targets, targets.end()), &kb::Target::cu_count);
  for (const kb::Target& target : named) {
    if (std::ranges::count(targets, target.arch, &kb::Target::arch) != 0) continue;
    throw kb::Error(
        fmt::format("the tables name {0} with no CU count, and it has no default: "
                    "give one, as in --targets \"all;{0}:COUNT\"",
                    target.arch));
  }
  if (targets.empty()) throw kb::Error("'all' stands for the tables' targets, and they name none");
  return targets;
}

ProjectTables read_project_tables(const Project& project, const PlanOptions& options,
                                  kb::Diagnostics& diagnostics) {
  const std::vector<Overlay> overlays = find_overlays(project, options.overlays, diagnostics);
  tuning::ReadOptions reading = {.keep_going = options.keep_going};
  if (!options.targets.all) reading.targets = options.targets.targets;
  ProjectTables all;
  for (const OpSpec& spec : project.manifest.ops) {
    if (!options.profile.admits(spec.name)) continue;
    all.ops.push_back({spec, read_op_tables(project, spec, overlays, reading, diagnostics)});
    const tuning::Tables& tables = all.ops.back().tables;
    // With no rows, the columns are not known either.
    if (!tables.rows.empty() || !spec.default_kernel.empty()) {
      check_placeholders(spec, tables.schema, diagnostics);
    }
    if (!spec.is_tuned) continue;
    for (kb::Target target : named_targets(tables)) {
      if (target.cu_count != 0) all.counted.insert(target);
      if (target.cu_count == 0) target.cu_count = kb::default_cu_count(target.arch);
      all.named.insert(target);
    }
  }
  std::map<const OpSpec*, const tuning::Tables*> read;
  for (const OpRows& op : all.ops) read[&op.spec] = &op.tables;
  check_mentions(project.manifest, read, diagnostics);
  diagnostics.checkpoint();
  return all;
}

}  // namespace aot
