#pragma once

#include "aot/cc/run/settings.h"
#include "aot/plan/project_tables.h"

namespace aot {

struct NamedUnits {
  cc::UnitRules rules;
  std::vector<std::string> ops_without_arch;  // whose tables have no column for it
};

// Which sources each row's kernels stand for. Every row counts, even one that another hides, since
// the library may choose among them in its own way. No file need be there yet.
NamedUnits name_units(const Project& project, const ProjectTables& tables,
                      const std::set<kb::Target>& targets);

}  // namespace aot
