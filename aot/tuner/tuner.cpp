#include "aot/tuner/tuner.h"

#include <limits>

#include <fmt/core.h>

#include "aot/cache/folder.h"
#include "aot/schedule/progress.h"
#include "aot/tuner/candidate_builder.h"
#include "aot/tuner/files/shapes.h"
#include "aot/tuner/gpu/device.h"
#include "aot/tuner/trials.h"
#include "aot/tuner/tunable_op.h"
#include "support/host/amounts.h"
#include "support/host/files.h"

namespace aot {
namespace {

constexpr size_t max_pairs = size_t{1} << 22;  // of a shape and a combination
constexpr kb::Seconds weight_of_a_shape(1);

kb::Gpu active_gpu() {
  const kb::Gpu& gpu = kb::runtime().gpu(kb::runtime().active_device());
  if (kb::find_arch(gpu.id.arch) != nullptr) return gpu;
  throw kb::Error("the active GPU has an unknown arch: " + kb::quote(gpu.id.arch));
}

Scope scope_of(const Shape& shape, const Candidate& candidate, const Code& code) {
  Scope scope = shape.scope;
  scope.insert(candidate.axes.begin(), candidate.axes.end());
  scope.emplace("kernel", candidate.kernel);
  scope.insert(code.kernel.settings.begin(), code.kernel.settings.end());
  return scope;
}

// The trials of one run.
struct Contest {
  void tune_all(const std::vector<Shape>& shapes, bool keep_going,
                const std::function<void(const TuneReport&)>& on_row) {
    for (size_t i = 0; i < shapes.size(); ++i) progress.expect(weight_of_a_shape);
    for (const Shape& shape : shapes) {
      const std::string title = kb::describe_key(report.schema, shape.key);
      const Progress::Span span = progress.start(title, 0);
      std::optional<TunedRow> row;
      try {
        row = best_for(shape, title);
      } catch (const kb::Error& error) {
        const std::string cause =
            fmt::format("cannot tune {}: {}", title, kb::replaced(error.what(), "\n", "\n  "));
        if (!keep_going || kb::interrupted()) throw kb::Error(cause);
        diagnostics.warning("", cause);
      }
      progress.end_job(span, weight_of_a_shape, !row);
      if (!row) continue;
      report.rows.push_back(std::move(*row));
      diagnostics.set_status("");
      on_row(report);
    }
    if (report.rows.empty()) throw kb::Error("no shape could be tuned");
  }

  TunedRow best_for(const Shape& shape, const std::string& title) {
    const Code* const reference = builder.reference_for(shape);
    if (reference == nullptr && builder.has_reference()) {
      throw kb::Error("the reference did not compile");
    }
    const std::vector<Candidate> all = candidates.for_shape(shape);
    if (all.empty()) throw kb::Error("no candidate's `where` admits it");
    TunedRow best = {.key = shape.key, .us = std::numeric_limits<double>::infinity()};
    for (const Candidate& candidate : all) {
      const std::string name = candidates.describe(candidate);
      const Code* const code = builder.code_of(shape, candidate);
      if (code == nullptr) {
        report.left_out.push_back({shape.key, name, {Outcome::not_built}});
        continue;
      }
      progress.start(fmt::format("{}: {}", title, name), 0);
      const TrialResult result = trials.result_of(
          {shape, *code, reference, candidate.config, scope_of(shape, candidate, *code)}, best.us);
      if (!result.answer.ok()) {
        report.left_out.push_back({shape.key, name, result.answer});
        diagnostics.warning("", fmt::format("{} is left out for {}: {}", name, title,
                                            kb::replaced(result.answer.text, "\n", "\n  ")));
        continue;
      }
      if (candidate.is_default) best.default_us = result.us;
      if (result.us >= best.us) continue;
      best = {shape.key, candidate.kernel, candidate.config, result.us, best.default_us};
    }
    if (best.kernel.empty()) throw kb::Error("no kernel gave the right result");
    return best;
  }

  const Candidates& candidates;
  const CandidateBuilder& builder;
  Trials& trials;
  TuneReport& report;
  kb::Diagnostics& diagnostics;
  Progress progress{diagnostics};
};

TuneReport tune_and_write(const TuneRequest& request,
                          const std::function<void(const TuneReport&)>& on_row,
                          kb::Diagnostics& diagnostics) {
  const auto [opened, op] = open_tunable_op(request, diagnostics);
  const Project& project = opened.project;
  CompileOptions options = request.compile;
  options.root = project.root;
  options.generated = opened.generated.folders;
  std::vector<kb::Output> outputs = options.outputs({request.table, "table", true});
  outputs.push_back({journal_of(request.table), "record of the trials", true});
  kb::guard_outputs(outputs, {request.shapes, request.table, project.manifest_path});

  const kb::Gpu gpu = active_gpu();
  TuneReport report = {.target = gpu.target(), .columns = op.tune->columns};
  const Shapes shapes =
      read_shapes(request.shapes, op, report.target, options.keep_going, diagnostics);
  report.schema = {shapes.key, config_columns(op)};
  const TableFile table = {request.table, op, report.schema, report.target};
  table.check();

  const Candidates candidates(op, report.schema, report.target, request.kernels);
  if (shapes.list.size() * candidates.combinations() > max_pairs) {
    throw kb::Error(request.shapes,
                    fmt::format("{} times {} is more than {}; tune fewer shapes at a time",
                                kb::counted(shapes.list.size(), "shape"),
                                kb::counted(candidates.combinations(), "candidate"),
                                kb::show_count(max_pairs)));
  }
  CandidateBuilder builder(project, op, report.schema, report.target);
  builder.check_placeholders(diagnostics);
  for (const Shape& shape : shapes.list) builder.add(shape, candidates.for_shape(shape));
  builder.build(options, diagnostics);

  const Id run = Fields(Device().identity(), op.name, kb::real_path(request.shapes)).id();
  const Journal journal(journal_of(request.table), run, request.resumes);
  const Store store(cache_folder(options.cache_dir, diagnostics));
  const kb::TemporaryFolder folder = kb::TemporaryFolder::in_system_folder();
  const BenchSetup setup = {op,
                            report.schema,
                            project.manifest.variants,
                            gpu,
                            kb::real_path(project.root),
                            store,
                            kb::real_path(folder.path())};
  Trials trials(setup, journal);
  Contest{candidates, builder, trials, report, diagnostics}.tune_all(shapes.list,
                                                                     options.keep_going, on_row);
  table.update(report.rows);
  journal.finish();
  report.trials_run = trials.run;
  report.trials_resumed = trials.resumed;
  return report;
}

}  // namespace

TuneReport tune(const TuneRequest& request, const std::function<void(const TuneReport&)>& on_row,
                kb::Diagnostics& diagnostics) try {
  return tune_and_write(request, on_row, diagnostics);
} catch (const kb::Error&) {
  // By now the workers have ended, and their files are gone.
  if (kb::interrupted()) diagnostics.note("stopped; the same command goes on from here");
  kb::resume_interrupt();
  throw;
}

}  // namespace aot
