#include "aot/plan/table_planner.h"

#include "tuning/tables/selection.h"

namespace aot {

KernelRequest TablePlanner::request_for(const tuning::Row* row) const {
  const tuning::Tables& tables = op_.tables;
  if (row == nullptr) return {op_.spec, tables.schema, target_};
  return {op_.spec, tables.schema, target_, tables.keys[row->key],
          tables.choices[row->choice].config};
}

std::string TablePlanner::place_of(const tuning::Row* row) const {
  return row != nullptr ? op_.tables.place(*row) : op_.spec.default_kernel_place;
}

std::vector<std::string> TablePlanner::kernel_names(const tuning::Row* row) const {
  if (row == nullptr) return {op_.spec.default_kernel};
  if (op_.spec.names_kernels()) return {name_kernel(request_for(row))};
  const std::vector<std::string>& names = op_.tables.choices[row->choice].kernels;
  return names.empty() ? std::vector<std::string>{""} : names;
}

TablePlanner::Served TablePlanner::serve(const tuning::Row* row, ObjectPlanner& objects,
                                         std::set<size_t>& jobs) {
  const auto locate = [&](Job& job) {
    job.place = place_of(row);
    job.row =
        row ? describe_key(op_.tables.schema, op_.tables.keys[row->key]) : "the default kernel";
  };
  const KernelRequest request = request_for(row);
  // No object is added until all of the row's kernels are found.
  std::vector<ResolvedKernel> kernels;
  std::vector<PrebuiltFile> files;
  for (const std::string& name : kernel_names(row)) {
    const auto known = resolved_.find(name);
    kernels.push_back(known != resolved_.end() ? known->second
                                               : resolve_kernel(project_, files_, request, name));
    objects.add_settings(kernels.back(), [&] { return place_of(row); });
    if (kernels.back().glob.empty()) continue;
    std::ranges::move(objects.find_prebuilt(kernels.back(), request), std::back_inserter(files));
  }
  for (const PrebuiltFile& file : files) objects.add_prebuilt(target_.arch, file);

  const auto choice = std::make_shared<bundler::Choice>();
  choice->config.assign(request.config.begin(), request.config.end());
  Served served = {.choice = choice, .uses_cells = op_.spec.names_kernels()};
  for (const ResolvedKernel& resolved : kernels) {
    for (const Job& job : resolved.jobs) jobs.insert(objects.add_job(job, locate));
    if (row == nullptr || !resolved.kernel.name.empty()) choice->kernels.push_back(resolved.kernel);
    served.uses_count |= resolved.uses_count;
    served.uses_cells |= resolved.uses_cells;
    // Its objects are planned now, so later rows need only the kernel.
    if (resolved.uses_cells) continue;
    resolved_.try_emplace(resolved.kernel.name, ResolvedKernel{.kernel = resolved.kernel,
                                                               .uses_count = resolved.uses_count});
  }
  return served;
}

PlannedTable TablePlanner::plan(ObjectPlanner& objects, bool keep_going,
                                kb::Diagnostics& diagnostics) && {
  PlannedTable planned;
  const auto try_to_serve = [&](const tuning::Row* row) {
    try {
      return serve(row, objects, planned.jobs);
    } catch (const kb::Error& error) {
      diagnostics.report(
          keep_going ? diagnostics.strict_severity() : kb::Severity::error,
          {place_of(row), error.what() + std::string(keep_going ? "; the row is left out" : "")});
      return Served();
    }
  };
  std::vector<Served> by_choice(op_.tables.choices.size());
  for (const auto& [row, rank] : select_rows(op_.tables, op_.spec.rules, target_, &diagnostics)) {
    Served& served = by_choice[row->choice];
    if (!served.choice || served.uses_cells) served = try_to_serve(row);
    if (!served.choice) continue;
    const bool is_for_any_count = row->target.cu_count == 0 || op_.spec.rules.shares_counts;
    planned.sources.push_back(row);
    planned.table.rows.push_back({.key = op_.tables.keys[row->key],
                                  .choice = served.choice,
                                  .tuned_cu_count = row->target.cu_count,
                                  .is_shared = is_for_any_count && !served.uses_count,
                                  .rank = rank});
  }
  if (op_.spec.default_kernel.empty()) return planned;
  if (const Served served = try_to_serve(nullptr); served.choice) {
    planned.table.default_kernel = served.choice->kernels.front();
    planned.table.default_is_shared = !served.uses_count;
  }
  return planned;
}

std::vector<Job> TablePlanner::jobs_for(const tuning::Row& row) try {
  std::vector<Job> jobs;
  for (const std::string& name : kernel_names(&row)) {
    if (resolved_.contains(name)) continue;  // an earlier row has given its jobs
    ResolvedKernel resolved = resolve_kernel(project_, files_, request_for(&row), name);
    std::ranges::move(resolved.jobs, std::back_inserter(jobs));
    if (!resolved.uses_cells) resolved_[name] = {};
  }
  return jobs;
} catch (const kb::Error&) {
  return {};
}

}  // namespace aot
