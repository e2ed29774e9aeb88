#include "aot/build/summary.h"

namespace aot {
namespace {

BuildSummary::Work by_name(const std::map<kb::Target, TargetWork>& targets) {
  BuildSummary::Work named;
  for (const auto& [target, work] : targets) named.emplace_back(target.str(), work);
  return named;
}

// One list for the writer and the reader.
void for_each_count(auto& summary, auto& bundle, const auto& visit) {
  for (auto* count : {&summary.rows_read, &summary.rows_kept, &summary.jobs_planned,
                      &summary.jobs_skipped, &summary.cached, &summary.omitted}) {
    visit(*count);
  }
  for (auto* count : {&bundle.bytes, &bundle.objects, &bundle.object_bytes, &bundle.members})
    visit(*count);
}

}  // namespace

void BuildSummary::write_to(Fields& fields) const {
  const SavedBundle saved = bundle.value_or(SavedBundle());
  fields.add(targets);
  fields.add(saved.path);
  for_each_count(*this, saved, [&](uint64_t count) { fields.add(count); });
  for (const Work* list : {&requested, &skipped}) {
    fields.add(list->size());
    for (const auto& [target, work] : *list) {
      fields.add(target);
      fields.add(work.rows);
      fields.add(work.jobs);
    }
  }
}

BuildSummary BuildSummary::read_from(FieldReader& fields) {
  BuildSummary summary = {.targets = fields.list()};
  SavedBundle saved = {.path = std::string(fields.text())};
  for_each_count(summary, saved, [&](auto& count) { count = fields.number(); });
  summary.bundle = std::move(saved);
  for (Work* list : {&summary.requested, &summary.skipped}) {
    for (uint64_t left = fields.number(); left > 0 && !fields.at_end(); --left)
      list->push_back({std::string(fields.text()), {fields.number(), fields.number()}});
  }
  return summary;
}

BuildSummary summarize(const Plan& plan, const BuildResult& built) {
  using enum JobResult::Outcome;
  BuildSummary summary = {.requested = by_name(plan.requested),
                          .skipped = by_name(plan.skipped),
                          .rows_read = plan.rows_read,
                          .rows_kept = plan.rows_kept,
                          .jobs_planned = plan.jobs.size(),
                          .jobs_skipped = plan.jobs_skipped,
                          .compiled = built.report.count(compiled),
                          .cached = built.report.count(cached),
                          .failed = built.report.count(failed),
                          .omitted = built.report.count(omitted),
                          .shortcuts = built.shortcuts,
                          .bundle = built.bundle};
  for (const kb::Target& target : plan.contents.targets) summary.targets.push_back(target.str());
  return summary;
}

}  // namespace aot
