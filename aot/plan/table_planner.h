// One op's table for one target: which rows win, and what their kernels need.
#pragma once

#include <unordered_map>

#include "aot/plan/object_planner.h"
#include "aot/plan/project_tables.h"

namespace aot {

struct PlannedTable {
  bundler::Table table;
  std::vector<const tuning::Row*> sources;  // of its rows
  std::set<size_t> jobs;
};

class TablePlanner {
 public:
  TablePlanner(const Project& project, const OpRows& op, const kb::Target& target)
      : project_(project), op_(op), target_(target) {}

  // Adds the objects that the table needs. A row that cannot be served is reported and left out.
  PlannedTable plan(ObjectPlanner& objects, bool keep_going, kb::Diagnostics& diagnostics) &&;

  // For a target that is not built. A kernel that nobody supplies is no concern of this build.
  std::vector<Job> jobs_for(const tuning::Row& row);

 private:
  struct Served {
    std::shared_ptr<const bundler::Choice> choice;
    bool uses_count = false;
    bool uses_cells = false;  // if not, it holds for every row that makes the same choice
  };

  // In all of these, a null row stands for the default kernel.
  KernelRequest request_for(const tuning::Row* row) const;
  std::string place_of(const tuning::Row* row) const;
  std::vector<std::string> kernel_names(const tuning::Row* row) const;
  Served serve(const tuning::Row* row, ObjectPlanner& objects, std::set<size_t>& jobs);

  const Project& project_;
  const OpRows& op_;
  const kb::Target& target_;
  std::unordered_map<std::string, ResolvedKernel> resolved_;  // those that hold for any row
  kb::FileFinder files_{project_.root};
};

}  // namespace aot
