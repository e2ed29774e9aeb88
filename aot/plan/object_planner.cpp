#include "aot/plan/object_planner.h"

#include <algorithm>

#include <fmt/core.h>

namespace aot {
namespace {

// Kernels of one source may share its variables, so they stay in one object.
void keep_kernels_of(Job& planned, const Job& use) {
  if (!use.kept_kernels) planned.kept_kernels.reset();
  if (!planned.kept_kernels) return;
  planned.kept_kernels->insert(use.kept_kernels->begin(), use.kept_kernels->end());
}

std::string glob_for(const Pattern& objects, const std::string& arch) {
  return objects.fill([&](const std::string&) { return arch; });
}

}  // namespace

ObjectPlanner::ObjectPlanner(const Project& project, const PlanOptions& options,
                             kb::Diagnostics& diagnostics)
    : project_(project),
      profile_(options.profile),
      diagnostics_(diagnostics),
      severity_(options.keep_going ? diagnostics.strict_severity() : kb::Severity::error),
      prebuilt_(project, options.threads, diagnostics, severity_) {
  for (const kb::Target& target : options.targets.targets) {
    for (const Pattern& pattern : project.manifest.objects)
      prebuilt_.start_scan(glob_for(pattern, target.arch));
  }
}

void ObjectPlanner::add_listed_objects(const std::string& arch) {
  for (const Pattern& pattern : project_.manifest.objects) {
    const std::string glob = glob_for(pattern, arch);
    const std::vector<PrebuiltFile>& files = prebuilt_.matching(glob);
    if (files.empty()) diagnostics_.warning(pattern.place(), "no file matches " + kb::quote(glob));
    for (const PrebuiltFile& file : files) {
      if (!profile_.admits(file.name)) continue;
      if (kb::suitability(file.target, {arch})) {
        add_object(arch, file.name, {.file = file, .is_listed = true});
      } else if (!pattern.names().empty() && !file.is_bundled) {
        diagnostics_.report(severity_, {file.path, fmt::format("this object is for {}, not for {}",
                                                               file.target.str(), arch)});
      }
    }
  }
}

// A file that the manifest lists keeps its name. Any other goes into the op's folder.
std::vector<PrebuiltFile> ObjectPlanner::find_prebuilt(ResolvedKernel& resolved,
                                                       const KernelRequest& request) {
  const std::string& arch = request.target.arch;
  PrebuiltKernel found = prebuilt_.find(resolved.glob, arch, resolved.kernel.symbol);
  const bool is_listed = std::ranges::all_of(found.files, [&](const PrebuiltFile& file) {
    const auto object = objects.find({arch, file.name});
    return object != objects.end() && object->second.file.path == file.path &&
           file.siblings.empty();
  });
  const std::string folder = is_listed ? "" : request.op.name + "/";
  resolved.kernel.object = folder + found.name;
  resolved.kernel.symbol = found.symbol;
  for (PrebuiltFile& file : found.files) file.name.insert(0, folder);
  return std::move(found.files);
}

void ObjectPlanner::add_settings(ResolvedKernel& resolved,
                                 const std::function<std::string()>& place) {
  if (!resolved.settings_from.glob.empty()) {
    const SettingsTables::Settings& found =
        settings_.of(resolved.settings_from, resolved.kernel.name);
    resolved.kernel.settings.insert(found.begin(), found.end());
  }
  if (const auto fault = fault_in(resolved.kernel.settings)) diagnostics_.warning(place(), *fault);
}

size_t ObjectPlanner::add_job(const Job& job, const std::function<void(Job&)>& locate) {
  const auto [entry, is_new] = job_numbers_.try_emplace(job, jobs.size());
  if (is_new) locate(jobs.emplace_back(job));
  if (job.is_warm_up()) return entry->second;
  Job& planned = jobs[entry->second];
  keep_kernels_of(planned, job);
  PlannedObject object = {.job = entry->second};
  if (job.kernel != planned.kernel || job.takes_only_kernel != planned.takes_only_kernel ||
      job.is_unit != planned.is_unit) {
    const auto use = std::make_shared<Job>(job);
    locate(*use);
    object.other_use = use;
  }
  add_object(job.arch, job.label, object);
  return entry->second;
}

bool ObjectPlanner::share(const Job& job) {
  const auto planned = job_numbers_.find(job);
  if (planned != job_numbers_.end()) keep_kernels_of(jobs[planned->second], job);
  return planned != job_numbers_.end();
}

void ObjectPlanner::add_object(const std::string& arch, const std::string& name,
                               const PlannedObject& object) {
  const PlannedObject& held = objects.try_emplace({arch, name}, object).first->second;
  if (held.job == object.job && held.file.path == object.file.path) return;
  const auto source = [&](const PlannedObject& of) {
    return of.job ? "the job for " + jobs[*of.job].row : of.file.path;
  };
  throw kb::Error(fmt::format("{} and {} would both be named {}", source(held), source(object),
                              kb::quote(name)));
}

}  // namespace aot
