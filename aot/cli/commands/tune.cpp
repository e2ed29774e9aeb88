#include <cmath>
#include <memory>

#include <fmt/core.h>

#include "aot/cache/folder.h"
#include "aot/cli/commands/commands.h"
#include "aot/cli/flags/compile_flags.h"
#include "aot/report/output.h"
#include "aot/tuner/files.h"
#include "support/host/amounts.h"
#include "support/host/output_guard.h"

namespace aot {
namespace {

struct TuneFlags {
  std::string shapes;
  std::string op;
  std::string output;
  std::optional<std::string> manifest;
  std::vector<std::string> kernels;
  CompileFlags compile;
  bool json = false;
};

void print_row(const Tuned& row) {
  const auto& [m, n, k] = row.shape;
  fmt::print("M={:<6} N={:<6} K={:<6} {:<24} {:>10.2f} us", m, n, k, row.kernel, row.us);
  if (row.default_us) fmt::print("  {:.2f}x the default", *row.default_us / row.us);
  fmt::print("\n");
  std::fflush(stdout);
}

void print_summary(const TuneFlags& flags, const kb::Target& target,
                   const std::vector<Tuned>& rows) {
  double logarithms = 0;
  double count = 0;
  for (const Tuned& row : rows) {
    if (!row.default_us) continue;
    logarithms += std::log(*row.default_us / row.us);
    ++count;
  }
  fmt::print("{}: {} for {}", kb::printable(flags.output), kb::counted(rows.size(), "row"),
             target.str());
  if (count > 0) {
    fmt::print(", {:.2f}x as quick as the default kernel (geometric mean)",
               std::exp(logarithms / count));
  }
  fmt::print("\n");
}

void write_report(Json& json, const kb::Target& target, const std::vector<Tuned>& rows) {
  json.attribute("target", target.str());
  json_objects(json, "rows", rows, [&](const Tuned& row) {
    json.attribute("M", row.shape.m);
    json.attribute("N", row.shape.n);
    json.attribute("K", row.shape.k);
    json.attribute("kernelName", json_text(row.kernel));
    json.attribute("us", row.us);
    json.attribute("default_us", row.default_us);
  });
}

tuning::Rules rules_of(const Project& project, const std::string& name) {
  const auto op = std::ranges::find(project.manifest.ops, name, &OpSpec::name);
  return op != project.manifest.ops.end() && !op->rules.kernel_columns.empty() ? op->rules
                                                                               : default_rules();
}

Exit run_tuner(const TuneFlags& flags, kb::Diagnostics& diagnostics) {
  CompileOptions options = to_options(flags.compile);
  const std::vector<Shape> shapes = read_shapes(flags.shapes);
  const kb::Target target = kb::runtime().gpu(kb::runtime().active_device()).target();
  if (kb::find_arch(target.arch) == nullptr) {
    throw kb::Error("the active GPU has an unknown arch: " + kb::quote(target.arch));
  }

  const Project project =
      flags.manifest
          ? open_project(*flags.manifest, std::nullopt, diagnostics)
          : open_built_in_project(cache_folder(options.cache_dir, diagnostics), diagnostics);
  kb::guard_outputs(options.outputs({flags.output, "table", true}),
                    {flags.shapes, flags.output, project.manifest_path});
  const tuning::Rules rules = rules_of(project, flags.op);
  check_table(flags.output, target, rules);

  options.root = project.root;
  const std::vector<Tuned> rows =
      tune({project, flags.op, target, shapes, flags.kernels, options, diagnostics},
           [&](const Tuned& row) {
             if (!flags.json) print_row(row);
           });
  update_table(flags.output, target, rules, rows);
  if (flags.json) {
    print_json([&](Json& json) { json.object([&] { write_report(json, target, rows); }); });
  } else {
    print_summary(flags, target, rows);
  }
  return Exit::done;
}

}  // namespace

Command tune_command() {
  const auto flags = std::make_shared<TuneFlags>();
  std::vector<Option> options = {
      {"SHAPES", &flags->shapes, "A CSV with the columns M, N and K; a table will do", "", true},
      {"--op", &flags->op, "The GEMM to tune", "", true, {"gemm_a8w8", "gemm_bf16"}},
      {"-o,--output", &flags->output, "The table to update or make", "FILE", true},
      {"--kernel", &flags->kernels, "Try this tile and not the usual ones; may be repeated",
       "NAME"},
      {"--manifest", &flags->manifest, "Your own copy of the built-in project", "FILE"},
      json_option(flags->json)};
  std::ranges::copy(compile_flags(flags->compile), std::back_inserter(options));
  return {.name = "tune",
          .summary = "Time the built-in GEMMs on the active GPU, and write the best to a table",
          .examples =
              {"tune shapes.csv --op gemm_bf16 -o my_gemm_bf16.csv",
               "tune kernels/tables/gemm_a8w8.csv --op gemm_a8w8 -o kernels/tables/gemm_a8w8.csv"},
          .options = options,
          .run = [flags](kb::Diagnostics& diagnostics) { return run_tuner(*flags, diagnostics); }};
}

}  // namespace aot
