#include "aot/tuner/candidates.h"

#include <fmt/core.h>

#include "aot/plan/resolve.h"
#include "tuning/csv/cells.h"

namespace aot {
namespace {

// The last axis varies fastest.
std::vector<Scope> product_of(const std::vector<std::vector<Scope>>& axes) {
  std::vector<Scope> all(1);
  for (const std::vector<Scope>& axis : axes) {
    std::vector<Scope> longer;
    for (const Scope& start : all) {
      for (const Scope& value : axis) longer.emplace_back(start).insert(value.begin(), value.end());
    }
    all = std::move(longer);
  }
  return all;
}

}  // namespace

std::vector<std::string> config_columns(const OpSpec& op) {
  tuning::Names columns = op.rules.kernel_columns;
  std::ranges::copy(op.tune->columns, std::back_inserter(columns));
  for (const auto& [name, value] : op.rules.defaults) {
    const bool is_known = tuning::find_name(op.rules.key, name) || op.rules.is_target_column(name);
    if (!is_known && !tuning::find_name(columns, name)) columns.push_back(name);
  }
  return columns;
}

Candidates::Candidates(const OpSpec& op, const kb::Schema& schema, kb::Target target,
                       std::vector<std::string> named)
    : op_(op), schema_(schema), target_(std::move(target)), named_(std::move(named)) {
  for (const CandidateSpec& spec : op.tune->candidates) {
    for (Scope& axes : product_of(spec.axes)) combinations_.push_back({&spec, std::move(axes)});
  }
}

// Its cells are spelt as a build will read them, so that both compile the same job.
Candidate Candidates::make(const Shape& shape, const std::string& place, const Scope& axes,
                           std::string kernel) const try {
  Candidate candidate = {.place = place, .kernel = std::move(kernel), .axes = axes};
  const tuning::Rules& rules = op_.rules;
  for (const std::string& column : schema_.config) {
    if (tuning::find_name(rules.kernel_columns, column)) {
      candidate.config.push_back(candidate.kernel);
      continue;
    }
    const bool is_axis = tuning::find_name(op_.tune->columns, column) != nullptr;
    candidate.config.push_back(
        tuning::CellReader().setting(is_axis ? axes.at(column) : rules.defaults.at(column), column,
                                     tuning::find_by_name(rules.types, column)));
  }
  if (op_.names_kernels()) {
    candidate.kernel = name_kernel({op_, schema_, target_, shape.key, candidate.config});
  }
  return candidate;
} catch (const kb::Error& error) {
  throw kb::Error(place, error.what());
}

// A kernel that is asked for by name is tried even where no `where` admits it.
std::vector<Candidate> Candidates::with_name(const std::string& name, const Shape& shape,
                                             const std::vector<Candidate>& admitted,
                                             const std::vector<Candidate>& others) const {
  std::vector<Candidate> found;
  const auto has_name = [&](const Candidate& candidate) { return candidate.kernel == name; };
  std::ranges::copy_if(admitted, std::back_inserter(found), has_name);
  if (found.empty()) std::ranges::copy_if(others, std::back_inserter(found), has_name);
  if (found.empty() && op_.tune->columns.empty() && !op_.names_kernels()) {
    found.push_back(make(shape, op_.place, {}, name));
  }
  return found;
}

std::vector<Candidate> Candidates::for_shape(const Shape& shape) const {
  std::vector<Candidate> admitted;
  std::vector<Candidate> others;
  for (const auto& [spec, axes] : combinations_) {
    Scope scope = shape.scope;
    scope.insert(axes.begin(), axes.end());
    const auto holds = [&](const Expression& rule) { return rule.evaluate(scope) != 0; };
    const std::string kernel =
        spec->kernel.fill([&](const std::string& name) { return scope.at(name); });
    (std::ranges::all_of(spec->where, holds) ? admitted : others)
        .push_back(make(shape, spec->place, axes, kernel));
  }

  std::vector<Candidate> chosen;
  if (!op_.default_kernel.empty()) chosen = with_name(op_.default_kernel, shape, admitted, others);
  chosen.resize(std::min<size_t>(chosen.size(), 1));
  if (!chosen.empty()) chosen.front().is_default = true;
  for (const std::string& name : named_) {
    const std::vector<Candidate> found = with_name(name, shape, admitted, others);
    if (found.empty()) throw kb::Error("--kernel", "no candidate is named " + kb::quote(name));
    std::ranges::copy(found, std::back_inserter(chosen));
  }
  if (named_.empty()) std::ranges::move(admitted, std::back_inserter(chosen));

  std::set<std::vector<std::string>> rows;
  std::erase_if(chosen, [&](const Candidate& each) { return !rows.insert(each.config).second; });
  return chosen;
}

std::string Candidates::describe(const Candidate& candidate) const {
  std::string text = candidate.kernel;
  for (const std::string& column : op_.tune->columns) {
    text += fmt::format(" {}={}", column,
                        candidate.config[schema_.position_of(column) - schema_.key.size()]);
  }
  return kb::printable(text);
}

}  // namespace aot
