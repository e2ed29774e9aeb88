// Which objects the bundle will hold, and the jobs and files that they come from.
#pragma once

#include <functional>

#include "aot/plan/plan.h"
#include "aot/plan/resolve.h"

namespace aot {

// Jobs that are equal in this order make the same object.
struct JobOrder {
  bool operator()(const Job& a, const Job& b) const {
    return std::tie(a.arch, a.recipe) < std::tie(b.arch, b.recipe);
  }
};

// A call that finds two objects for one name throws an Error, with no place.
class ObjectPlanner {
 public:
  // It starts to read the requested arches' listed objects in the background.
  ObjectPlanner(const Project& project, const PlanOptions& options, kb::Diagnostics& diagnostics);

  void add_listed_objects(const std::string& arch);

  // Gives the kernel its object and its symbol, and returns its files under their objects' names.
  std::vector<PrebuiltFile> find_prebuilt(ResolvedKernel& resolved, const KernelRequest& request);
  void add_prebuilt(const std::string& arch, const PrebuiltFile& file) {
    add_object(arch, file.name, {.file = file});
  }

  // Gives the kernel those that its provider's tables have, and its own lack.
  void add_settings(ResolvedKernel& resolved, const std::function<std::string()>& place);

  // Returns the job's number. `locate` gives a job its place and row, where they are needed.
  size_t add_job(const Job& job, const std::function<void(Job&)>& locate);

  // If an equal job is planned, its object is to keep this one's kernel too.
  bool share(const Job& job);

  std::vector<Job> jobs;
  std::map<Plan::ObjectId, PlannedObject> objects;

 private:
  void add_object(const std::string& arch, const std::string& name, const PlannedObject& object);

  const Project& project_;
  const Profile& profile_;
  kb::Diagnostics& diagnostics_;
  kb::Severity severity_;  // of a file that is not sound
  PrebuiltFiles prebuilt_;
  SettingsTables settings_{project_, diagnostics_};
  std::map<Job, size_t, JobOrder> job_numbers_;
};

}  // namespace aot
