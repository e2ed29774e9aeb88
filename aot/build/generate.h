// A library's own script may write its sources or its tables. Such a step runs before planning,
// into a folder of the cache, and runs again only when its command or its inputs change.
#pragma once

#include "aot/build/compile.h"
#include "aot/manifest/project.h"

namespace aot {

struct GeneratedFiles {
  std::map<std::string, std::string> folders;  // by the step's name
  std::vector<std::string> inputs;
  std::shared_ptr<const Store> cache;  // while it is open, no trim removes the folders
};

// Brings each step's folder up to date.
GeneratedFiles run_generate_steps(const Project& project, const CompileOptions& options,
                                  kb::Diagnostics& diagnostics);

// The project, with each {generated.NAME} in its manifest turned into that folder.
Project with_generated_files(Project project, const GeneratedFiles& generated,
                             kb::Diagnostics& diagnostics);

}  // namespace aot
