// The rows of all of a project's ops, for every target.
#pragma once

#include <set>

#include "aot/plan/op_tables.h"
#include "aot/plan/plan.h"

namespace aot {

struct OpRows {
  const OpSpec& spec;
  tuning::Tables tables;
};

struct ProjectTables {
  std::vector<OpRows> ops;
  std::set<kb::Target> named;    // by rows; a bare arch stands for its default CU count
  std::set<kb::Target> counted;  // those that rows name with their CU count

  // The targets of `list`, with `all` spelt out.
  std::set<kb::Target> resolve(const TargetList& list) const;
};

ProjectTables read_project_tables(const Project& project, const PlanOptions& options,
                                  kb::Diagnostics& diagnostics);

}  // namespace aot
