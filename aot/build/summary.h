// All that `build` tells of its work, but for the messages.
#pragma once

#include "aot/build/build.h"

namespace aot {

struct BuildSummary {
  using Work = std::vector<std::pair<std::string, TargetWork>>;  // by target

  std::vector<std::string> targets;
  Work requested;
  Work skipped;
  size_t rows_read = 0;
  size_t rows_kept = 0;
  size_t jobs_planned = 0;
  size_t jobs_skipped = 0;
  size_t compiled = 0;
  size_t cached = 0;
  size_t failed = 0;
  size_t omitted = 0;
  ShortcutCheck shortcuts;
  std::optional<SavedBundle> bundle;

  // Only of a build that has a bundle, and ran no job.
  void write_to(Fields& fields) const;
  static BuildSummary read_from(FieldReader& fields);
};

BuildSummary summarize(const Plan& plan, const BuildResult& built);

}  // namespace aot
