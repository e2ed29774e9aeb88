#include "aot/tuner/trials.h"

#include <charconv>
#include <cmath>

#include "aot/cache/record.h"
#include "aot/tuner/bench/user_code.h"
#include "support/host/glob.h"

namespace aot {
namespace {

constexpr double hopeless_ratio = 2;

std::unique_ptr<Bench> make_bench(const BenchSetup& setup) {
  const auto& method = setup.spec().method;
  if (const auto* spec = std::get_if<LaunchSpec>(&method)) return make_launch_bench(setup, *spec);
  if (const auto* spec = std::get_if<CommandSpec>(&method)) return make_command_bench(setup, *spec);
  return make_function_bench(setup, std::get<FunctionSpec>(method));
}

Id identity_of_method(const BenchSetup& setup) {
  Fields fields(setup.spec().fingerprint);
  for (const std::string& glob : setup.spec().inputs) {
    const std::vector<std::string> files = kb::find_files(setup.root, glob);
    if (files.empty()) throw kb::Error(setup.spec().place, "no file matches " + kb::quote(glob));
    for (const std::string& file : files) {
      fields.add_pair(file, content_id(setup.store, kb::path_from(setup.root, file)));
    }
  }
  return fields.id();
}

// A failure may be the machine's, such as a missing library, and is quick to try again.
bool still_holds(const TrialResult& result, double to_beat) {
  if (!result.answer.ok()) return result.answer.outcome != Outcome::failed;
  return result.is_confirmed || result.us >= to_beat;
}

}  // namespace

Trials::Trials(const BenchSetup& setup, const Journal& journal)
    : setup_(setup),
      journal_(journal),
      method_(identity_of_method(setup)),
      bench_(make_bench(setup)) {}

TrialResult Trials::result_of(const Trial& trial, double to_beat) {
  Id id;
  try {
    id = Fields(method_, trial.code.id, trial.scope, trial.config, bench_->identity(trial)).id();
  } catch (const kb::Error& error) {
    return {{Outcome::failed, error.what()}};
  }
  // Only a trial that timed out depends on the limit.
  const Id within_limit = Fields(id, std::to_string(setup_.spec().timeout.count())).id();
  for (const Id& each : {id, within_limit}) {
    const TrialResult* const earlier = journal_.find(each);
    if (earlier == nullptr || !still_holds(*earlier, to_beat)) continue;
    ++resumed;
    return *earlier;
  }
  const TrialResult result = measure(trial, to_beat);
  ++run;
  journal_.add(result.answer.outcome == Outcome::timed_out ? within_limit : id, result,
               describe(trial));
  return result;
}

TrialResult Trials::measure(const Trial& trial, double to_beat) {
  if (const Answer answer = bench_->start(trial); !answer.ok()) return {answer};
  const TuneSpec& spec = setup_.spec();
  std::vector<double> times;
  for (unsigned i = 0; i < spec.warmup + spec.repeats; ++i) {
    const TrialResult one = sample();
    if (!one.answer.ok() || (i == spec.warmup && one.us > hopeless_ratio * to_beat)) return one;
    if (i >= spec.warmup) times.push_back(one.us);
  }
  std::ranges::sort(times);
  const double median = (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
  if (median >= to_beat) return {{}, median};
  return {bench_->finish(), median, true};
}

TrialResult Trials::sample() {
  const Answer answer = bench_->sample();
  if (!answer.ok()) return {answer};
  double us = 0;
  const char* const end = answer.text.data() + answer.text.size();
  if (std::from_chars(answer.text.data(), end, us).ptr == end && std::isfinite(us) && us > 0) {
    return {{}, us};
  }
  return {
      {Outcome::failed, "its time is " + kb::quote(answer.text) + ", and not a number above 0"}};
}

llvm::json::Object Trials::describe(const Trial& trial) const {
  llvm::json::Object row;
  for (const kb::KeyColumn& column : setup_.schema.key) {
    row[column.name] = as_json(trial.shape.scope.at(column.name));
  }
  for (const std::string& column : setup_.spec().columns) row[column] = trial.scope.at(column);
  return llvm::json::Object{{"op", setup_.op.name},
                            {"target", setup_.gpu.target().str()},
                            {"row", std::move(row)},
                            {"kernel", as_json(trial.code.kernel.name)}};
}

}  // namespace aot
