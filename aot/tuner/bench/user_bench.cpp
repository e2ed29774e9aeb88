// Trials that the user's own command or function launches, checks and times.
#include <re2/re2.h>

#include "aot/tuner/bench/trial_files.h"
#include "aot/tuner/bench/user_code.h"

namespace aot {
namespace {

namespace json = llvm::json;

class CommandBench : public Bench {
 public:
  CommandBench(const BenchSetup& setup, const CommandSpec& spec)
      : setup_(setup), command_(setup, spec, setup.spec().timeout) {}

  std::string identity(const Trial& trial) override { return command_.identity(trial.scope); }

  Answer start(const Trial& trial) override {
    scope_ = trial.scope;
    files_ = write_trial_files(setup_, trial);
    return {};
  }

  Answer sample() override {
    Answer answer = command_.run(scope_, files_);
    if (!answer.ok()) return answer;
    static const RE2 time_line(R"((?m)^us=(\S+)\s*$)", RE2::Latin1);
    std::string last;
    for (re2::StringPiece rest(answer.text); RE2::FindAndConsume(&rest, time_line, &last);) {
    }
    if (!last.empty()) return {Outcome::ok, last};
    return failure_of({.end = kb::ProcessResult::End::failed,
                       .how = "printed no line such as us=12.5",
                       .output = answer.text},
                      {});
  }

 private:
  const BenchSetup& setup_;
  UserCommand command_;
  Scope scope_;
  Scope files_;
};

class FunctionBench : public Bench {
 public:
  FunctionBench(const BenchSetup& setup, const FunctionSpec& spec)
      : setup_(setup), function_(setup, spec, setup.spec().timeout) {}

  std::string identity(const Trial& /*trial*/) override { return function_.identity(); }

  Answer start(const Trial& trial) override {
    json::Object values;
    for (const auto& [name, text] : trial.scope) {
      const std::optional<int64_t> number = kb::parse_key_number(text);
      values[name] = number ? json::Value(*number) : as_json(text);
    }
    json::Array shape;  // of pairs, to keep the key's order
    for (size_t i = 0; i < trial.shape.key.size(); ++i) {
      const std::string& name = setup_.schema.key[i].name;
      if (const auto* text = std::get_if<std::string>(&trial.shape.key[i])) values[name] = *text;
      shape.push_back(json::Array{name, values[name]});
    }
    json::Object fields{{"op", setup_.op.name},
                        {"name", as_json(trial.code.kernel.name)},
                        {"shape", std::move(shape)},
                        {"values", std::move(values)}};
    for (const auto& [name, text] : write_trial_files(setup_, trial)) fields[name] = as_json(text);
    return function_.ask("start", std::move(fields));
  }

  Answer sample() override { return function_.ask("sample"); }

 private:
  const BenchSetup& setup_;
  UserFunction function_;
};

}  // namespace

std::unique_ptr<Bench> make_command_bench(const BenchSetup& setup, const CommandSpec& spec) {
  return std::make_unique<CommandBench>(setup, spec);
}

std::unique_ptr<Bench> make_function_bench(const BenchSetup& setup, const FunctionSpec& spec) {
  return std::make_unique<FunctionBench>(setup, spec);
}

}  // namespace aot
