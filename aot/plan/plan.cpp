#include "aot/plan/plan.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include <fmt/core.h>

#include "aot/plan/op_tables.h"
#include "aot/plan/resolve.h"
#include "support/text.h"
#include "tuning/tables/selection.h"

namespace aot {
namespace {

struct OpRows {
  const OpSpec* spec;
  tuning::Tables tables;
  std::vector<bool> is_kept;  // for each row

  KernelRequest request(const kb::Target& target, const tuning::Row& row) const {
    return {*spec, tables.schema, target, tables.keys[row.key], tables.choices[row.choice].config};
  }
};

// Where a kernel is wanted, worked out only if a message or a new job needs it.
struct Origin {
  const OpRows& op;
  const tuning::Row* row;  // null for the default kernel

  std::string place() const { return row ? op.tables.place(*row) : op.spec->default_kernel_place; }
  std::string describe() const {
    return row ? describe_key(op.tables.schema, op.tables.keys[row->key]) : "the default kernel";
  }
};

struct Served {
  std::shared_ptr<const bundler::Choice> choice;
  bool uses_count = false;
  bool uses_cells = false;  // if not, it holds for every row that makes the same choice
};

struct JobOrder {
  bool operator()(const Job& a, const Job& b) const {
    return std::tie(a.arch, a.recipe) < std::tie(b.arch, b.recipe);
  }
};

// Kernels of one source may share its variables, so they stay in one object.
void share(Job& planned, const Job& use) {
  if (!use.kept_kernels) planned.kept_kernels.reset();
  if (!planned.kept_kernels) return;
  planned.kept_kernels->insert(use.kept_kernels->begin(), use.kept_kernels->end());
}

std::string glob_for(const Pattern& objects, const std::string& arch) {
  return objects.fill([&](const std::string&) { return arch; });
}

class Planner {
 public:
  Planner(const Project& project, const PlanOptions& options, kb::Diagnostics& diagnostics)
      : project_(project),
        options_(options),
        diagnostics_(diagnostics),
        prebuilt_(project, options.threads, diagnostics,
                  options.keep_going ? diagnostics.strict_severity() : kb::Severity::error) {}

  Plan run() && {
    for (const kb::Target& target : options_.targets.targets) {
      for (const Pattern& pattern : project_.manifest.objects) {
        prebuilt_.start_scan(glob_for(pattern, target.arch));
      }
    }
    read_ops();
    diagnostics_.checkpoint();
    plan_.contents.project.names = {project_.manifest.name};
    plan_.contents.targets = requested_targets();
    for (const kb::Target& target : plan_.contents.targets) add_listed_objects(target.arch);
    for (const kb::Target& target : plan_.contents.targets) add_target(target);
    for (const kb::Target& target : named_) count_skipped(target);
    for (const OpRows& op : ops_)
      plan_.rows_kept += op.spec->is_tuned ? std::ranges::count(op.is_kept, true) : 0;
    plan_.jobs_skipped = skipped_jobs_.size();
    diagnostics_.checkpoint();
    return std::move(plan_);
  }

 private:
  void read_ops() {
    const std::vector<Overlay> overlays = find_overlays(project_, options_.overlays);
    for (const OpSpec& spec : project_.manifest.ops) {
      if (!options_.profile.admits(spec.name)) continue;
      OpRows& op =
          ops_.emplace_back(OpRows{&spec, read_op_tables(project_, spec, overlays, diagnostics_)});
      op.is_kept.resize(op.tables.rows.size());
      // With no rows, the columns are not known either.
      if (!op.tables.rows.empty() || !spec.default_kernel.empty()) {
        check_placeholders(spec, op.tables.schema, diagnostics_);
      }
      plan_.contents.ops[spec.name].schema = op.tables.schema;
      if (!spec.is_tuned) continue;
      plan_.rows_read += op.tables.rows_read;
      for (const tuning::TableFile& file : op.tables.files) plan_.tables.push_back(file.path);
      for (kb::Target target : named_targets(op.tables)) {
        if (target.cu_count != 0) counted_.insert(target);
        if (target.cu_count == 0) target.cu_count = kb::default_cu_count(target.arch);
        named_.insert(target);
      }
    }
    std::map<const OpSpec*, const tuning::Tables*> read;
    for (const OpRows& op : ops_) read[op.spec] = &op.tables;
    check_mentions(project_.manifest, read, diagnostics_);
  }

  std::set<kb::Target> requested_targets() {
    std::set<kb::Target> targets = options_.targets.targets;
    if (!options_.targets.all) return targets;
    std::ranges::copy_if(named_, std::inserter(targets, targets.end()), &kb::Target::cu_count);
    for (const kb::Target& target : named_) {
      if (std::ranges::count(targets, target.arch, &kb::Target::arch) != 0) continue;
      throw kb::Error(
          fmt::format("the tables name {0} with no CU count, and it has no default: "
                      "give one, as in --targets \"all;{0}:COUNT\"",
                      target.arch));
    }
    if (targets.empty())
      throw kb::Error("'all' stands for the tables' targets, and they name none");
    return targets;
  }

  void add_listed_objects(const std::string& arch) {
    for (const kb::Variant& variant : project_.manifest.variants) {
      if (variant.arch == arch) plan_.contents.variants.insert(variant);
    }
    for (const Pattern& pattern : project_.manifest.objects) {
      const std::string glob = glob_for(pattern, arch);
      const std::vector<PrebuiltFile>& files = prebuilt_.matching(glob);
      if (files.empty())
        diagnostics_.warning(pattern.place(), "no file matches " + kb::quote(glob));
      for (const PrebuiltFile& file : files) {
        if (!options_.profile.admits(file.name)) continue;
        if (kb::suitability(file.target, {arch})) {
          add_object(arch, file.name, {.file = file, .is_listed = true});
        } else if (!pattern.names().empty() && !file.is_bundled) {
          diagnostics_.error(
              file.path, fmt::format("this object is for {}, not for {}", file.target.str(), arch));
        }
      }
    }
  }

  void add_target(const kb::Target& target) {
    target_jobs_.clear();
    size_t tuned_rows = 0;
    size_t own_rows = 0;
    for (OpRows& op : ops_) {
      const bundler::Table& table = plan_.contents.ops[op.spec->name].tables[target] =
          make_table(op, target);
      if (op.spec->is_tuned) tuned_rows += table.rows.size();
      own_rows += std::ranges::count(table.rows, target.cu_count, &bundler::Row::tuned_cu_count);
    }
    plan_.requested[target] = {tuned_rows, target_jobs_.size()};

    const std::string others = kb::join(counted_, ", ", &kb::Target::str);
    const std::string hint =
        others.empty() || counted_.contains(target) ? "" : "; the tables are tuned for " + others;
    if (tuned_rows == 0 && std::ranges::any_of(ops_, &OpSpec::is_tuned, &OpRows::spec)) {
      diagnostics_.strict_warning(
          "", fmt::format("{} has no tuned rows{}{}", target.str(),
                          counted_.contains(target) ? " that can be served" : "", hint));
    } else if (own_rows == 0 && !hint.empty() &&
               std::ranges::count(counted_, target.arch, &kb::Target::arch) != 0) {
      diagnostics_.warning(
          "", fmt::format("{} has only rows that are for any CU count, {} in all{}", target.str(),
                          tuned_rows, hint));
    } else if (ops_.empty() && plan_.objects.empty()) {
      diagnostics_.strict_warning("", "the profile leaves nothing to build for " + target.str());
    }
  }

  bundler::Table make_table(OpRows& op, const kb::Target& target) {
    resolved_.clear();
    bundler::Table table;
    const auto selected = select_rows(op.tables, op.spec->rules, target, &diagnostics_);
    table.rows.reserve(selected.size());
    std::vector<Served> by_choice(op.tables.choices.size());
    for (const auto& [source, rank] : selected) {
      Served& served = by_choice[source->choice];
      if (!served.choice || served.uses_cells)
        served = serve({op, source}, op.request(target, *source));
      if (!served.choice) continue;
      op.is_kept[source - op.tables.rows.data()] = true;
      const bool is_for_any_count = source->target.cu_count == 0 || op.spec->rules.shares_counts;
      table.rows.push_back({.key = op.tables.keys[source->key],
                            .choice = served.choice,
                            .tuned_cu_count = source->target.cu_count,
                            .is_shared = is_for_any_count && !served.uses_count,
                            .rank = rank});
    }
    if (op.spec->default_kernel.empty()) return table;
    if (const Served served = serve({op, nullptr}, {*op.spec, op.tables.schema, target});
        served.choice) {
      table.default_kernel = served.choice->kernels.front();
      table.default_is_shared = !served.uses_count;
    }
    return table;
  }

  // What the providers make of a row's kernels. It is valid until the next call.
  const std::vector<const ResolvedKernel*>& resolve_row(const Origin& origin,
                                                        const KernelRequest& request) {
    row_kernels_.clear();
    const auto add = [&](const std::string& name) {
      ResolvedKernel& resolved = resolved_[name];
      if (resolved.kernel.name.empty() || resolved.uses_cells) {
        resolved = {};
        ResolvedKernel fresh = resolve_kernel(project_, request, name);
        if (!fresh.glob.empty() && plan_.contents.targets.contains(request.target)) {
          find_prebuilt(fresh, request);
        }
        resolved = std::move(fresh);
      }
      row_kernels_.push_back(&resolved);
    };
    const OpSpec& spec = *origin.op.spec;
    if (origin.row == nullptr) {
      add(spec.default_kernel);
    } else if (spec.names_kernels()) {
      add(name_kernel(request));
    } else {
      std::ranges::for_each(origin.op.tables.choices[origin.row->choice].kernels, add);
    }
    return row_kernels_;
  }

  // Plans the row's objects. If it cannot be served, that is reported and there is no choice.
  Served serve(const Origin& origin, const KernelRequest& request) {
    try {
      const auto choice = std::make_shared<bundler::Choice>();
      choice->config.assign(request.config.begin(), request.config.end());
      Served served = {.choice = choice, .uses_cells = request.op.names_kernels()};
      for (const ResolvedKernel* resolved : resolve_row(origin, request)) {
        for (const Job& job : resolved->jobs) add_job(job, origin);
        for (const auto& [name, file] : resolved->files)
          add_object(request.target.arch, name, {.file = file});
        choice->kernels.push_back(resolved->kernel);
        served.uses_count |= resolved->uses_count;
        served.uses_cells |= resolved->uses_cells;
      }
      return served;
    } catch (const kb::Error& error) {
      if (options_.keep_going) {
        diagnostics_.strict_warning(origin.place(),
                                    std::string(error.what()) + "; the row is left out");
      } else {
        diagnostics_.error(origin.place(), error.what());
      }
      return {};
    }
  }

  // A file that the manifest lists keeps its name. Any other goes into the op's folder.
  void find_prebuilt(ResolvedKernel& resolved, const KernelRequest& request) {
    const std::string& arch = request.target.arch;
    const PrebuiltKernel found = prebuilt_.find(resolved.glob, arch, resolved.kernel.symbol);
    const bool is_listed = std::ranges::all_of(found.files, [&](const PrebuiltFile& file) {
      const auto object = plan_.objects.find({arch, file.name});
      return object != plan_.objects.end() && object->second.file.path == file.path;
    });
    const std::string folder = is_listed ? "" : request.op.name + "/";
    resolved.kernel.object = folder + found.name;
    resolved.kernel.symbol = found.symbol;
    for (const PrebuiltFile& file : found.files)
      resolved.files.emplace_back(folder + file.name, file);
  }

  void add_job(const Job& job, const Origin& origin) {
    const auto [entry, is_new] = job_numbers_.try_emplace(job, plan_.jobs.size());
    if (is_new) {
      plan_.jobs.push_back(job);
      plan_.jobs.back().place = origin.place();
      plan_.jobs.back().row = origin.describe();
    }
    target_jobs_.insert(entry->second);
    PlannedObject object = {.job = entry->second};
    Job& planned = plan_.jobs[entry->second];
    share(planned, job);
    if (job.kernel != planned.kernel || job.takes_only_kernel != planned.takes_only_kernel ||
        job.is_unit != planned.is_unit) {
      const auto use = std::make_shared<Job>(job);
      use->place = origin.place();
      object.other_use = use;
    }
    add_object(job.arch, job.label, object);
  }

  void add_object(const std::string& arch, const std::string& name, const PlannedObject& object) {
    const PlannedObject& held = plan_.objects.try_emplace({arch, name}, object).first->second;
    if (held.job == object.job && held.file.path == object.file.path) return;
    const auto source = [&](const PlannedObject& of) {
      return of.job ? "the job for " + plan_.jobs[*of.job].row : of.file.path;
    };
    throw kb::Error(fmt::format("{} and {} would both be named {}", source(held), source(object),
                                kb::quote(name)));
  }

  // A kernel that nobody supplies is no concern of this build.
  void count_skipped(const kb::Target& target) {
    if (plan_.contents.targets.contains(target)) return;
    TargetWork work;
    std::set<const Job*> jobs;
    for (const OpRows& op : ops_) {
      if (!op.spec->is_tuned) continue;
      const bool compiles = std::ranges::any_of(op.spec->providers, &Provider::compiles);
      resolved_.clear();
      for (const auto& [row, rank] : select_rows(op.tables, op.spec->rules, target, nullptr)) {
        work.rows += op.is_kept[row - op.tables.rows.data()] ? 0 : 1;
        if (!compiles) continue;
        try {
          for (const ResolvedKernel* resolved : resolve_row({op, row}, op.request(target, *row))) {
            for (const Job& job : resolved->jobs) {
              // So that an object is the same whichever targets are built.
              if (const auto planned = job_numbers_.find(job); planned != job_numbers_.end()) {
                share(plan_.jobs[planned->second], job);
              } else {
                jobs.insert(&*skipped_jobs_.insert(job).first);
              }
            }
          }
        } catch (const kb::Error&) {
          continue;
        }
      }
    }
    work.jobs = jobs.size();
    if (work.rows + work.jobs > 0) plan_.skipped[target] = work;
  }

  const Project& project_;
  const PlanOptions& options_;
  kb::Diagnostics& diagnostics_;
  PrebuiltFiles prebuilt_;
  Plan plan_;
  std::vector<OpRows> ops_;
  std::set<kb::Target> named_;
  std::set<kb::Target> counted_;  // those that rows name with their CU count
  std::map<Job, size_t, JobOrder> job_numbers_;
  std::set<Job, JobOrder> skipped_jobs_;

  std::set<size_t> target_jobs_;
  std::unordered_map<std::string, ResolvedKernel> resolved_;  // for the op and target at hand
  std::vector<const ResolvedKernel*> row_kernels_;
};

}  // namespace

Plan make_plan(const Project& project, const PlanOptions& options, kb::Diagnostics& diagnostics) {
  return Planner(project, options, diagnostics).run();
}

}  // namespace aot
