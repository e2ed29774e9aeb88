// From a kernel's name to the way in which its provider supplies it.
#pragma once

#include <span>
#include <string>

#include "aot/job/job.h"
#include "aot/manifest/project.h"
#include "aot/plan/settings_tables.h"
#include "bundler/model/contents.h"
#include "support/host/glob.h"

namespace aot {

// A row, or with no cells an op's default kernel, on one target.
struct KernelRequest {
  const OpSpec& op;
  const kb::Schema& schema;
  const kb::Target& target;
  std::span<const kb::KeyCell> key;
  std::span<const std::string> config;
};

struct ResolvedKernel {
  bundler::Kernel kernel;  // a job's symbol, and a prebuilt kernel's object, are not yet known
  std::vector<Job> jobs;   // one for each file of a unit, and otherwise one at most
  std::string glob;        // of prebuilt objects
  SettingsSource settings_from;
  bool uses_count = false;
  bool uses_cells = false;  // if not, it holds for every row of the target that names the kernel
};

// The kernel's name, for a row of an op that has no kernel column. Throws if it is no name.
std::string name_kernel(const KernelRequest& request);

// Throws an Error, with no place, if no provider fits or a value is unfit for its use.
// `files` finds those of a unit, below the project's root. A row that names no kernel is
// resolved with an empty name, which only a `jit` provider takes.
ResolvedKernel resolve_kernel(const Project& project, kb::FileFinder& files,
                              const KernelRequest& request, const std::string& name);

// The sources that a library's own build compiles for the kernel, as globs. It looks at no file.
std::vector<std::string> unit_globs(const KernelRequest& request, const std::string& name);

// Reports each placeholder that is no group, column or built-in name.
void check_placeholders(const OpSpec& op, const kb::Schema& schema, kb::Diagnostics& diagnostics);

}  // namespace aot
