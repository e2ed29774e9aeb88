#include "aot/tuner/candidate_builder.h"

#include "aot/build/assemble.h"
#include "aot/plan/table_planner.h"
#include "support/load.h"

namespace aot {
namespace {

constexpr const char* reference_name = "reference";

const ReferenceKernel* reference_kernel_of(const OpSpec& op) {
  const auto* const launch = std::get_if<LaunchSpec>(&op.tune->method);
  return launch != nullptr ? std::get_if<ReferenceKernel>(&launch->reference) : nullptr;
}

// A JIT compiles in the user's own trial, so there is nothing to build for it.
OpSpec spec_of_candidates(OpSpec op) {
  op.default_kernel.clear();
  for (Provider& provider : op.providers) {
    if (provider.kind != Provider::Kind::jit) continue;
    provider = {.match = provider.match,
                .arches = provider.arches,
                .maps = provider.maps,
                .settings = provider.settings};
  }
  return op;
}

OpSpec spec_of_reference(const OpSpec& op, const ReferenceKernel* reference) {
  OpSpec spec = {.name = op.name + "." + reference_name, .is_tuned = true, .rules = op.rules};
  if (reference != nullptr) spec.providers = {reference->provider};
  return spec;
}

bool is_mentioned(const OpSpec& op, const std::string& column) {
  const auto mentions = [&](const Pattern* pattern) {
    return tuning::find_name(pattern->names(), column) != nullptr;
  };
  return mentions(&op.kernel) || std::ranges::any_of(op.providers, [&](const Provider& provider) {
           return std::ranges::any_of(provider.patterns(), mentions);
         });
}

Code code_with(const bundler::Kernel& kernel,
               const std::multimap<std::string_view, const bundler::Object*>& objects) {
  Code code = {kernel};
  Fields fields(kernel.name, kernel.symbol, kernel.settings);
  for (const std::string& name : kernel.objects()) {
    for (auto [each, end] = objects.equal_range(name); each != end; ++each) {
      fields.add(kb::bytes_of(code.objects.emplace_back(*each->second).data.digest));
    }
  }
  code.id = fields.id();
  return code;
}

}  // namespace

CandidateBuilder::Rows::Rows(OpSpec own_spec, kb::Schema schema) : spec(std::move(own_spec)) {
  for (const auto& column : schema.key) bears_on_code.push_back(is_mentioned(spec, column.name));
  op.tables.schema = std::move(schema);
}

CandidateBuilder::Rows::Identity CandidateBuilder::Rows::identity_of(
    const Shape& shape, const std::vector<std::string>& config) const {
  Identity identity = {{}, config};
  for (size_t i = 0; i < shape.key.size(); ++i) {
    if (bears_on_code[i]) identity.first.push_back(shape.key[i]);
  }
  return identity;
}

// Each row has a key to itself, so that none loses to another. Its place is the candidate's.
void CandidateBuilder::Rows::add(const Shape& shape, const Candidate& candidate) {
  tuning::Tables& tables = op.tables;
  const auto number = static_cast<uint32_t>(tables.rows.size());
  if (!numbers.try_emplace(identity_of(shape, candidate.config), number).second) return;
  const size_t colon = candidate.place.rfind(':');
  const uint32_t line = kb::parse_integer<uint32_t>(candidate.place.substr(colon + 1)).value_or(1);
  tables.files.push_back({.name = candidate.place.substr(0, colon)});
  tables.keys.push_back(shape.key);
  tables.choices.push_back({candidate.config, {candidate.kernel}});
  tables.rows.push_back({.key = number, .choice = number, .file = number, .line = line});
}

const Code* CandidateBuilder::Rows::code_of(const Shape& shape,
                                            const std::vector<std::string>& config) const {
  const auto number = numbers.find(identity_of(shape, config));
  const auto code = number != numbers.end() ? codes.find(number->second) : codes.end();
  return code != codes.end() ? &code->second : nullptr;
}

CandidateBuilder::CandidateBuilder(const Project& project, const OpSpec& op,
                                   const kb::Schema& schema, kb::Target target)
    : project_(project),
      target_(std::move(target)),
      reference_(reference_kernel_of(op)),
      candidates_(spec_of_candidates(op), schema),
      references_(spec_of_reference(op, reference_), {schema.key}) {}

void CandidateBuilder::check_placeholders(kb::Diagnostics& diagnostics) const {
  for (const Rows* rows : {&candidates_, &references_}) {
    aot::check_placeholders(rows->spec, rows->op.tables.schema, diagnostics);
  }
  diagnostics.checkpoint();
}

void CandidateBuilder::add(const Shape& shape, const std::vector<Candidate>& candidates) {
  for (const Candidate& candidate : candidates) candidates_.add(shape, candidate);
  if (reference_ != nullptr) references_.add(shape, {reference_->place, reference_name});
}

Plan CandidateBuilder::plan(bool keep_going, kb::Diagnostics& diagnostics) {
  const PlanOptions options = {.keep_going = keep_going};
  ObjectPlanner objects(project_, options, diagnostics);
  Plan plan = {{.targets = {target_}}};
  for (const Rows* rows : {&candidates_, &references_}) {
    PlannedTable planned =
        TablePlanner(project_, rows->op, target_).plan(objects, keep_going, diagnostics);
    // A row that is assembled is known by its rank.
    for (size_t i = 0; i < planned.sources.size(); ++i) {
      planned.table.rows[i].rank = planned.sources[i]->key;
    }
    plan.contents.ops[rows->spec.name].tables[target_] = std::move(planned.table);
  }
  diagnostics.checkpoint();
  plan.jobs = std::move(objects.jobs);
  plan.objects = std::move(objects.objects);
  return plan;
}

void CandidateBuilder::build(const CompileOptions& options, kb::Diagnostics& diagnostics) {
  const Plan planned = plan(options.keep_going, diagnostics);
  report_ = compile_jobs(planned.jobs, options, diagnostics);
  if (!options.keep_going && report_.count(JobResult::Outcome::failed) > 0) {
    throw kb::Error("a candidate failed to compile; --keep-going tunes the others");
  }
  const bundler::Contents contents =
      assemble(planned, report_.results, options.keep_going, 1, diagnostics).contents;
  std::multimap<std::string_view, const bundler::Object*> objects;
  for (const bundler::Object& object : contents.objects) objects.emplace(object.name, &object);
  for (Rows* rows : {&candidates_, &references_}) {
    for (const bundler::Row& row : contents.ops.at(rows->spec.name).tables.at(target_).rows) {
      rows->codes[row.rank] = code_with(row.choice->kernels.at(0), objects);
    }
  }
  if (candidates_.codes.empty()) throw kb::Error("no candidate compiled");
}

}  // namespace aot
