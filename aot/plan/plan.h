// What a build will do, as plain data. A dry run, the coverage report and the build share it.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "aot/job/job.h"
#include "aot/manifest/project.h"
#include "aot/plan/prebuilt.h"
#include "aot/plan/targets.h"
#include "bundler/model/contents.h"

namespace aot {

struct PlanOptions {
  TargetList targets;
  Profile profile;
  std::vector<std::string> overlays;
  bool keep_going = false;  // leave out a row whose kernel nobody supplies
  unsigned threads = 1;
};

// An object is made by a job, or else it is a prebuilt file.
struct PlannedObject {
  std::optional<size_t> job;
  // Set where the object's row wants another of the job's kernels: the job as that row has it.
  std::shared_ptr<const Job> other_use;

  PrebuiltFile file;
  bool is_listed = false;  // in the manifest's `objects`, so no row need name it
};

struct TargetWork {
  size_t rows = 0;  // tuned ones
  size_t jobs = 0;  // two targets of one arch may count the same job
};

struct Plan {
  using ObjectId = std::pair<std::string, std::string>;  // arch and name

  bundler::Contents contents;  // with no objects yet, and no symbols for the kernels of jobs
  std::map<ObjectId, PlannedObject> objects;
  std::vector<Job> jobs;
  std::vector<std::string> tables;  // the files that were read

  std::map<kb::Target, TargetWork> requested;
  std::map<kb::Target, TargetWork> skipped;  // what only these other targets need
  size_t rows_read = 0;
  size_t rows_kept = 0;
  size_t jobs_skipped = 0;
};

// Needs no compiler. It reports all that is wrong with the tables, and then throws.
Plan make_plan(const Project& project, const PlanOptions& options, kb::Diagnostics& diagnostics);

}  // namespace aot
