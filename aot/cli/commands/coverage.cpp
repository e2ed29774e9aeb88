#include "aot/report/coverage.h"

#include <memory>

#include <fmt/core.h>

#include "aot/cli/commands/commands.h"
#include "aot/cli/flags/project_flags.h"
#include "aot/report/answer.h"
#include "aot/report/coverage_gate.h"
#include "aot/report/coverage_page.h"
#include "aot/report/output.h"
#include "bundler/write/writer.h"
#include "support/host/amounts.h"
#include "support/host/output_guard.h"
#include "support/text.h"

namespace aot {
namespace {

namespace fs = std::filesystem;
using Lines = std::vector<std::vector<std::string>>;

struct CoverageFlags {
  ProjectFlags project;  // its manifest may name a bundle instead
  std::vector<std::string> ops;
  std::vector<std::string> shapes;
  std::optional<std::string> html;
  std::optional<std::string> fail_under;
  bool json = false;
};

Coverage measure(const CoverageFlags& flags, kb::Bundle& bundle,
                 const std::set<kb::Target>& targets, const ObjectSize& size_of,
                 kb::Diagnostics& diagnostics) {
  const std::set<std::string> all = bundle.path().op_names();
  if (all.empty()) throw kb::Error(bundle.path().name(), "there are no ops here, so no tables");
  Coverage coverage =
      measure_coverage(bundle, flags.ops.empty() ? std::vector(all.begin(), all.end()) : flags.ops,
                       {targets.begin(), targets.end()}, size_of);
  coverage.reads_targets = flags.fail_under.has_value();
  for (const std::string& path : flags.shapes) add_shapes(coverage, bundle, path, diagnostics);
  diagnostics.checkpoint();
  return coverage;
}

Coverage measure_bundle(const CoverageFlags& flags, kb::Diagnostics& diagnostics) {
  const ProjectFlags& project = flags.project;
  if (project.preset || project.root || project.profile || !project.overlays.empty()) {
    throw kb::UsageError(
        "--preset, --root, --profile and --overlay go with a project, not a bundle");
  }
  kb::Bundle bundle({*project.manifest});
  const kb::BundleFile& file = *bundle.path().files().front();
  TargetList list = parse_target_list(project.targets.value_or("all"), "--targets", diagnostics);
  if (list.all) std::ranges::copy(file.targets(), std::inserter(list.targets, list.targets.end()));
  return measure(
      flags, bundle, list.targets,
      [&](const kb::Target& target, const std::string& object) {
        const auto frame = file.objects().find({{target.arch}}, object);
        return frame ? std::optional(file.frames().entry(*frame).size) : std::nullopt;
      },
      diagnostics);
}

// The plan's tables go through a bundle of their own, so that there is only one lookup.
Coverage measure_project(const CoverageFlags& flags, kb::Diagnostics& diagnostics) {
  const PlannedProject planned = plan_project(
      flags.project,
      parse_target_list(flags.project.targets.value_or("all"), "--targets", diagnostics), {},
      diagnostics);
  const Plan& plan = planned.plan;
  kb::guard_outputs({{flags.html.value_or(""), "page"}}, planned.inputs());
  const std::string bytes = bundler::bundle_bytes(plan.contents, 1);
  std::vector<std::unique_ptr<kb::BundleFile>> files;
  files.push_back(std::make_unique<kb::BundleFile>(flags.project.manifest.value_or(""), bytes));
  kb::Bundle bundle(std::move(files));
  return measure(
      flags, bundle, plan.contents.targets,
      [&](const kb::Target& target, const std::string& name) -> std::optional<uint64_t> {
        const auto object = plan.objects.find({target.arch, name});
        if (object == plan.objects.end() || object->second.job) return std::nullopt;
        return object->second.file.size();
      },
      diagnostics);
}

void print_gaps(const Coverage& coverage, bool prints_all) {
  constexpr size_t few = 3;
  for (const OpCoverage& op : coverage.ops) {
    for (size_t target = 0; target < op.tables.size(); ++target) {
      const std::vector<Gap>& gaps = op.tables[target].gaps;
      if (!gaps.empty())
        fmt::print("\nGaps in {} on {}\n", op.name, coverage.targets[target].str());
      const size_t shown = prints_all ? gaps.size() : std::min(gaps.size(), few);
      for (const Gap& gap : std::span(gaps).first(shown)) {
        fmt::print("  {}{}no row for {} = {}\n", kb::describe_key(op.family_schema, gap.family),
                   gap.family.empty() ? "" : ": ", op.rounded_column,
                   kb::join(gap.buckets, ", ", [](int64_t n) { return std::to_string(n); }));
      }
      if (shown < gaps.size())
        fmt::print("  and {} more; --op lists them all\n", gaps.size() - shown);
    }
  }
}

void print_shapes(const Coverage& coverage, const OpCoverage& op) {
  Lines lines = {{"Shapes in " + op.name}};
  for (const kb::Target& target : coverage.targets) lines.back().push_back(target.str());
  for (const CoveredShape& shape : op.shapes) {
    lines.push_back({kb::describe_key(op.schema, shape.key)});
    for (const kb_match match : shape.matches) lines.back().emplace_back(name_of(match));
  }
  for (const kb_match match : shape_outcomes) {
    lines.push_back({fmt::format("all that are {}", name_of(match))});
    for (size_t target = 0; target < coverage.targets.size(); ++target) {
      lines.back().push_back(kb::show_count(op.count_shapes(target, match)));
    }
  }
  fmt::print("\n");
  print_columns(lines);
}

void print_coverage(const Coverage& coverage, bool prints_all_gaps) {
  Lines lines = {
      {"op", "target", "rows", "kernels", "external", "bytes", "gaps", "only elsewhere"}};
  for (const OpCoverage& op : coverage.ops) {
    for (size_t target = 0; target < op.tables.size(); ++target) {
      const TableCoverage& table = op.tables[target];
      lines.push_back(
          {target == 0 ? op.name : "", coverage.targets[target].str(), kb::show_count(table.rows),
           kb::show_count(table.kernels), kb::show_count(table.external_kernels),
           table.bytes ? kb::show_bytes(*table.bytes) : "-", kb::show_count(table.gaps.size()),
           kb::show_count(table.tuned_only_elsewhere)});
    }
  }
  print_columns(lines);
  print_gaps(coverage, prints_all_gaps);
  for (const OpCoverage& op : coverage.ops) {
    if (!op.shapes.empty()) print_shapes(coverage, op);
  }
}

void write_table(Json& json, const OpCoverage& op, size_t target) {
  const TableCoverage& table = op.tables[target];
  json.attribute("rows", table.rows);
  json.attribute("kernels", table.kernels);
  json.attribute("external_kernels", table.external_kernels);
  json.attribute("bytes", table.bytes);
  json.attribute("has_default", table.has_default);
  json.attribute("tuned_only_elsewhere", table.tuned_only_elsewhere);
  json_objects(json, "gaps", table.gaps, [&](const Gap& gap) {
    json.attributeObject("family", [&] { write_key(json, op.family_schema, gap.family); });
    json.attribute("column", json_text(op.rounded_column));
    json.attribute("missing", gap.buckets);
  });
  if (op.shapes.empty()) return;
  json.attributeObject("shapes", [&] {
    for (const kb_match match : shape_outcomes)
      json.attribute(name_of(match), op.count_shapes(target, match));
  });
}

void write_op(Json& json, const Coverage& coverage, const OpCoverage& op) {
  json.attribute("name", json_text(op.name));
  json.attributeObject("targets", [&] {
    for (size_t target = 0; target < op.tables.size(); ++target) {
      json.attributeObject(json_text(coverage.targets[target].str()),
                           [&] { write_table(json, op, target); });
    }
  });
  json_objects(json, "shapes", op.shapes, [&](const CoveredShape& shape) {
    json.attribute("place", json_text(shape.place));
    json.attributeObject("key", [&] { write_key(json, op.schema, shape.key); });
    json.attributeObject("matches", [&] {
      for (size_t target = 0; target < shape.matches.size(); ++target) {
        json.attribute(json_text(coverage.targets[target].str()), name_of(shape.matches[target]));
      }
    });
  });
}

Exit report(const CoverageFlags& flags, kb::Diagnostics& diagnostics) {
  const std::string input = flags.project.manifest.value_or("");
  diagnostics.set_strict(flags.project.strict);
  if (flags.fail_under && flags.shapes.empty()) throw kb::UsageError("--fail-under needs --shapes");
  const double percent = parse_percent("--fail-under", flags.fail_under.value_or("0"));
  std::vector<std::string> inputs = flags.shapes;
  inputs.push_back(input);
  kb::guard_outputs({{flags.html.value_or(""), "page"}}, inputs);
  const bool is_project = input.empty() || input.ends_with(".toml") || fs::is_directory(input);
  const Coverage coverage =
      is_project ? measure_project(flags, diagnostics) : measure_bundle(flags, diagnostics);
  if (flags.html) {
    kb::write_file(kb::output_target(*flags.html), coverage_page(coverage));
    diagnostics.note("wrote " + *flags.html);
  }
  if (flags.json) {
    print_json([&](Json& json) {
      json.object([&] {
        json.attribute("project", json_text(coverage.project));
        json.attributeArray("targets", [&] {
          for (const kb::Target& target : coverage.targets) json.value(json_text(target.str()));
        });
        json_objects(json, "ops", coverage.ops,
                     [&](const OpCoverage& op) { write_op(json, coverage, op); });
      });
    });
  } else if (!flags.html) {
    print_coverage(coverage, !flags.ops.empty());
  }
  std::fflush(stdout);
  const bool passes =
      !flags.fail_under || reaches(coverage, percent, !flags.project.targets, diagnostics);
  return passes ? Exit::done : Exit::failed;
}

}  // namespace

Command coverage_command() {
  const auto flags = std::make_shared<CoverageFlags>();
  std::vector<Option> options = {
      {"FILE", &flags->project.manifest, "A bundle, or a project's manifest as for `build`"},
      {"--op", &flags->ops, "Only this op; may be repeated", "OP"},
      {"--shapes", &flags->shapes, "Look up each line of this table of keys; may be repeated",
       "CSV"},
      {"--fail-under", &flags->fail_under,
       "Fail if, on any target, fewer of the shapes have a row of their own", "PERCENT"},
      {"--html", &flags->html, "Write the report as one web page", "FILE"},
      json_option(flags->json)};
  std::ranges::move(project_flags(flags->project), std::back_inserter(options));
  return {
      .name = "coverage",
      .summary = "Show ops against targets: rows, kernels, bytes, gaps, and how your shapes fare",
      .examples = {"coverage builtin.kbundle",
                   "coverage builtin.kbundle --op gemm_bf16 --shapes shapes.csv",
                   "coverage --preset aiter --root aiter --html coverage.html"},
      .options = options,
      .run = [flags](kb::Diagnostics& diagnostics) { return report(*flags, diagnostics); }};
}

}  // namespace aot
