#include <cmath>
#include <memory>

#include <fmt/core.h>

#include "aot/cli/commands/commands.h"
#include "aot/cli/flags/compile_flags.h"
#include "aot/report/output.h"
#include "aot/tuner/tuner.h"
#include "support/host/amounts.h"

namespace aot {
namespace {

struct TuneFlags {
  TuneRequest request;
  CompileFlags compile;
  bool fresh = false;
  bool json = false;
};

void print_last_row(const TuneReport& report) {
  const TunedRow& row = report.rows.back();
  std::string line;
  for (size_t i = 0; i < row.key.size(); ++i) {
    const kb::KeyColumn& column = report.schema.key[i];
    line += fmt::format("{}={:<6} ", column.name, kb::show_cell(column, row.key[i]));
  }
  line += fmt::format("{:<24} ", row.kernel);
  for (const std::string& column : report.columns) {
    line += fmt::format("{}={:<4} ", column, report.cell(row, column));
  }
  fmt::print("{}{:>10.2f} us", kb::printable(line), row.us);
  if (row.default_us) fmt::print("  {:.2f}x the default", *row.default_us / row.us);
  fmt::print("\n");
  std::fflush(stdout);
}

void print_summary(const std::string& table, const TuneReport& report) {
  double logarithms = 0;
  double count = 0;
  for (const TunedRow& row : report.rows) {
    if (!row.default_us) continue;
    logarithms += std::log(*row.default_us / row.us);
    ++count;
  }
  fmt::print("{}: {} for {}", kb::printable(table), kb::counted(report.rows.size(), "row"),
             report.target.str());
  if (count > 0) {
    fmt::print(", {:.2f}x as quick as the default kernel (geometric mean)",
               std::exp(logarithms / count));
  }
  fmt::print("\n");
}

void write_shape(Json& json, const kb::Schema& schema, const std::vector<kb::KeyCell>& key) {
  for (size_t i = 0; i < key.size(); ++i) {
    const kb::KeyColumn& column = schema.key[i];
    if (column.type == kb::ColumnType::integer) {
      json.attribute(column.name, std::get<int64_t>(key[i]));
    } else {
      json.attribute(column.name, json_text(kb::show_cell(column, key[i])));
    }
  }
}

void write_report(Json& json, const TuneReport& report) {
  json.attribute("target", report.target.str());
  json_objects(json, "rows", report.rows, [&](const TunedRow& row) {
    write_shape(json, report.schema, row.key);
    json.attribute("kernelName", json_text(row.kernel));
    for (const std::string& column : report.columns) {
      json.attribute(column, json_text(report.cell(row, column)));
    }
    json.attribute("us", row.us);
    json.attribute("default_us", row.default_us);
  });
  json_objects(json, "left_out", report.left_out, [&](const LeftOut& each) {
    json.attributeObject("shape", [&] { write_shape(json, report.schema, each.key); });
    json.attribute("candidate", json_text(each.candidate));
    json.attribute("outcome", name_of(each.answer.outcome));
    json.attribute("message", json_text(each.answer.text));
  });
  json.attributeObject("trials", [&] {
    json.attribute("run", report.trials_run);
    json.attribute("resumed", report.trials_resumed);
  });
}

Exit run_tuner(const TuneFlags& flags, kb::Diagnostics& diagnostics) {
  TuneRequest request = flags.request;
  request.resumes = !flags.fresh;
  request.compile = to_options(flags.compile);
  const auto on_row = [&](const TuneReport& so_far) {
    if (!flags.json) print_last_row(so_far);
  };
  const TuneReport report = tune(request, on_row, diagnostics);
  if (report.trials_resumed > 0) {
    diagnostics.note(fmt::format("took {} from a run that did not finish; --fresh takes none",
                                 kb::counted(report.trials_resumed, "trial")));
  }
  if (flags.json) {
    print_json([&](Json& json) { json.object([&] { write_report(json, report); }); });
  } else {
    print_summary(request.table, report);
  }
  return Exit::done;
}

}  // namespace

Command tune_command() {
  const auto flags = std::make_shared<TuneFlags>();
  TuneRequest& request = flags->request;
  std::vector<Option> options = {
      {"SHAPES", &request.shapes,
       "A CSV with the op's key columns; a table or a server's misses will do", "", true},
      {"--op", &request.op, "The op to tune", "OP", true},
      {"-o,--output", &request.table, "The table to update or make", "FILE", true},
      {"--manifest", &request.manifest,
       "The project (default: the built-in one for its GEMMs, or else aot.toml here)", "FILE"},
      {"--root", &request.root, "Where the manifest's paths start (default: its folder)", "DIR"},
      {"--kernel", &request.kernels, "Try only this kernel and the default; may be repeated",
       "NAME"},
      {"--fresh", &flags->fresh, "Take no trial from a run that did not finish"},
      json_option(flags->json)};
  std::ranges::copy(compile_flags(flags->compile), std::back_inserter(options));
  return {.name = "tune",
          .summary = "Time an op's candidates on the active GPU, and write the best to a table",
          .examples = {"tune shapes.csv --manifest aot.toml --op fir -o fir_tuned.csv",
                       "tune misses.csv --op gemm_bf16 -o my_gemm_bf16.csv"},
          .options = options,
          .run = [flags](kb::Diagnostics& diagnostics) { return run_tuner(*flags, diagnostics); }};
}

}  // namespace aot
