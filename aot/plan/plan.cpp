#include "aot/plan/plan.h"

#include <fmt/core.h>

#include "aot/plan/table_planner.h"
#include "support/text.h"
#include "tuning/tables/selection.h"

namespace aot {
namespace {

void warn_of_missing_rows(const kb::Target& target, const ProjectTables& tables, size_t tuned_rows,
                          size_t own_rows, kb::Diagnostics& diagnostics) {
  const std::string others = kb::join(tables.counted, ", ", &kb::Target::str);
  const bool is_counted = tables.counted.contains(target);
  const std::string hint =
      others.empty() || is_counted ? "" : "; the tables are tuned for " + others;
  const auto is_tuned = [](const OpRows& op) { return op.spec.is_tuned; };
  if (tuned_rows == 0 && std::ranges::any_of(tables.ops, is_tuned)) {
    diagnostics.strict_warning("", fmt::format("{} has no tuned rows{}{}", target.str(),
                                               is_counted ? " that can be served" : "", hint));
  } else if (own_rows == 0 && !hint.empty() &&
             std::ranges::count(tables.counted, target.arch, &kb::Target::arch) != 0) {
    diagnostics.warning("", fmt::format("{} has only rows that are for any CU count, {} in all{}",
                                        target.str(), tuned_rows, hint));
  }
}

// For each op, which of its rows some requested target has.
using KeptRows = std::map<const OpRows*, std::vector<bool>>;

void count_skipped(const Project& project, const ProjectTables& tables, const KeptRows& kept,
                   ObjectPlanner& objects, Plan& plan) {
  std::set<Job, JobOrder> all_jobs;
  for (const kb::Target& target : tables.named) {
    if (plan.contents.targets.contains(target)) continue;
    size_t rows = 0;
    std::set<const Job*> jobs;
    for (const OpRows& op : tables.ops) {
      if (!op.spec.is_tuned) continue;
      const bool compiles = std::ranges::any_of(op.spec.providers, &Provider::compiles);
      const std::vector<bool>& is_kept = kept.at(&op);
      TablePlanner planner(project, op, target);
      for (const auto& [row, rank] : select_rows(op.tables, op.spec.rules, target, nullptr)) {
        rows += is_kept[row - op.tables.rows.data()] ? 0 : 1;
        for (Job& job : compiles ? planner.jobs_for(*row) : std::vector<Job>()) {
          // Sharing makes an object the same whichever targets are built.
          if (!objects.share(job)) jobs.insert(&*all_jobs.insert(std::move(job)).first);
        }
      }
    }
    if (rows + jobs.size() > 0) plan.skipped[target] = {rows, jobs.size()};
  }
  plan.jobs_skipped = all_jobs.size();
}

}  // namespace

Plan make_plan(const Project& project, const PlanOptions& options, kb::Diagnostics& diagnostics) {
  ObjectPlanner objects(project, options, diagnostics);
  const ProjectTables tables = read_project_tables(project, options, diagnostics);
  Plan plan = {{.project = {{project.manifest.name}}, .targets = tables.resolve(options.targets)}};
  for (const kb::Target& target : plan.contents.targets) {
    for (const kb::Variant& variant : project.manifest.variants) {
      if (variant.arch == target.arch) plan.contents.variants.insert(variant);
    }
    objects.add_listed_objects(target.arch);
  }

  KeptRows kept;
  for (const kb::Target& target : plan.contents.targets) {
    std::set<size_t> jobs;
    size_t tuned_rows = 0;
    size_t own_rows = 0;
    for (const OpRows& op : tables.ops) {
      PlannedTable planned =
          TablePlanner(project, op, target).plan(objects, options.keep_going, diagnostics);
      std::vector<bool>& is_kept = kept.try_emplace(&op, op.tables.rows.size()).first->second;
      for (const tuning::Row* row : planned.sources) is_kept[row - op.tables.rows.data()] = true;
      jobs.merge(planned.jobs);
      if (op.spec.is_tuned) tuned_rows += planned.table.rows.size();
      own_rows +=
          std::ranges::count(planned.table.rows, target.cu_count, &bundler::Row::tuned_cu_count);
      plan.contents.ops[op.spec.name].tables[target] = std::move(planned.table);
    }
    plan.requested[target] = {tuned_rows, jobs.size()};
    warn_of_missing_rows(target, tables, tuned_rows, own_rows, diagnostics);
    if (tables.ops.empty() && objects.objects.empty()) {
      diagnostics.strict_warning("", "the profile leaves nothing to build for " + target.str());
    }
  }
  count_skipped(project, tables, kept, objects, plan);

  for (const OpRows& op : tables.ops) {
    plan.contents.ops[op.spec.name].schema = op.tables.schema;
    if (!op.spec.is_tuned) continue;
    plan.rows_read += op.tables.rows_read;
    plan.rows_kept += std::ranges::count(kept.at(&op), true);
    for (const tuning::TableFile& file : op.tables.files) plan.tables.push_back(file.path);
  }
  plan.jobs = std::move(objects.jobs);
  plan.objects = std::move(objects.objects);
  diagnostics.checkpoint();
  return plan;
}

}  // namespace aot
