// Finds an op's quickest right candidate for each shape on the active GPU, and writes the table.
//
//   shapes -> candidates -> code, through the cache -> trials, into the journal -> rows
#pragma once

#include <functional>

#include "aot/build/build.h"
#include "aot/tuner/files/table.h"
#include "aot/tuner/gpu/answer.h"

namespace aot {

struct TuneRequest {
  std::string shapes;
  std::string table;
  std::string op;
  std::optional<std::string> manifest;
  std::optional<std::string> root;
  std::vector<std::string> kernels;  // to try beside the default; none stands for all candidates
  bool resumes = true;
  CompileOptions compile;
};

struct LeftOut {
  std::vector<kb::KeyCell> key;
  std::string candidate;
  Answer answer;
};

struct TuneReport {
  kb::Target target;
  kb::Schema schema;
  std::vector<std::string> columns;  // those of the schema that were tuned, beside the kernel's
  std::vector<TunedRow> rows;
  std::vector<LeftOut> left_out;
  size_t trials_run = 0;
  size_t trials_resumed = 0;

  const std::string& cell(const TunedRow& row, const std::string& column) const {
    return row.config[schema.position_of(column) - schema.key.size()];
  }
};

// Warns of each candidate that is wrong, crashes or hangs. With `keep_going`, it leaves out one
// that does not compile and a shape that cannot be run; otherwise those are thrown. `on_row` is
// called as each row joins the report.
TuneReport tune(const TuneRequest& request, const std::function<void(const TuneReport&)>& on_row,
                kb::Diagnostics& diagnostics);

}  // namespace aot
