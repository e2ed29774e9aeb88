#include "aot/plan/shard.h"

#include <span>

#include "support/host/usage_error.h"
#include "support/text.h"

namespace aot {
namespace {

// Each job's turn. A unit's files share one, since a row needs them all.
std::vector<size_t> deal(const std::vector<Job>& jobs) {
  const auto unit_of = [](const Job& job) {
    return std::pair(job.arch, job.label.substr(0, job.label.find('/', job.label.find('/') + 1)));
  };
  std::vector<size_t> turns(jobs.size());
  for (size_t i = 1; i < jobs.size(); ++i) {
    const bool follows = jobs[i].is_unit && unit_of(jobs[i]) == unit_of(jobs[i - 1]);
    turns[i] = turns[i - 1] + (follows ? 0 : 1);
  }
  return turns;
}

class Cutter {
 public:
  Cutter(Plan& plan, Shard shard)
      : plan_(plan),
        shard_(shard),
        turns_(deal(plan.jobs)),
        needed_(plan.jobs.size()),
        needs_prebuilt_(shard.number == 1) {
    for (size_t job = 0; job < needed_.size(); ++job) needed_[job] = owns(job);
  }

  void cut_table(const std::string& arch, bundler::Table& table) {
    std::erase_if(table.rows,
                  [&](const bundler::Row& row) { return !take(arch, row.choice->kernels); });
    if (table.default_kernel && !take(arch, {&*table.default_kernel, 1})) {
      table.default_kernel.reset();
      table.default_is_shared = false;
    }
  }

  void cut_jobs() {
    std::vector<Job> kept;
    std::vector<size_t> numbers(needed_.size());
    for (size_t job = 0; job < needed_.size(); ++job) {
      numbers[job] = kept.size();
      if (needed_[job]) kept.push_back(std::move(plan_.jobs[job]));
    }
    plan_.jobs = std::move(kept);
    std::erase_if(plan_.objects, [&](const auto& entry) {
      return entry.second.job ? !needed_[*entry.second.job] : !needs_prebuilt_;
    });
    for (auto& [id, object] : plan_.objects) {
      if (object.job) object.job = numbers[*object.job];
    }
  }

 private:
  bool owns(size_t job) const { return turns_[job] % shard_.count + 1 == shard_.number; }

  bool take(const std::string& arch, std::span<const bundler::Kernel> kernels) {
    std::vector<size_t> jobs;
    bool has_prebuilt = false;
    for (const bundler::Kernel& kernel : kernels) {
      for (const std::string& name : kernel.objects()) {
        const auto object = plan_.objects.find({arch, name});
        if (object != plan_.objects.end() && object->second.job) {
          jobs.push_back(*object->second.job);
        } else {
          has_prebuilt = true;
        }
      }
    }
    if (jobs.empty() ? shard_.number != 1 : !owns(jobs.front())) return false;
    for (const size_t job : jobs) needed_[job] = true;
    needs_prebuilt_ |= has_prebuilt;
    return true;
  }

  Plan& plan_;
  Shard shard_;
  std::vector<size_t> turns_;
  std::vector<bool> needed_;
  bool needs_prebuilt_;
};

}  // namespace

Shard parse_shard(const std::string& text) {
  const std::vector<std::string_view> parts = kb::split(text, "/");
  const Shard shard = {kb::parse_integer<unsigned>(parts.front()).value_or(0),
                       kb::parse_integer<unsigned>(parts.back()).value_or(0)};
  if (parts.size() == 2 && shard.number >= 1 && shard.number <= shard.count) return shard;
  throw kb::UsageError("--shard", kb::quote(text) + " is not I/N, with I from 1 to N");
}

Plan shard_of(Plan plan, Shard shard) {
  if (shard.count == 1) return plan;
  Cutter cutter(plan, shard);
  for (auto& [name, op] : plan.contents.ops) {
    for (auto& [target, table] : op.tables) cutter.cut_table(target.arch, table);
  }
  cutter.cut_jobs();
  plan.contents.project.shard = shard.number;
  plan.contents.project.shard_count = shard.count;
  return plan;
}

}  // namespace aot
