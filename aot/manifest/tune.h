// An op's [op.tune] as plain data: its candidates, and how to launch and check one. docs/tuning.md
// describes each key.
#pragma once

#include <chrono>
#include <optional>
#include <variant>

#include "aot/manifest/expression.h"
#include "aot/manifest/manifest.h"

namespace aot {

// Each combination of the axes' values is a candidate, for the shapes where all of `where` holds.
struct CandidateSpec {
  std::string place;
  Pattern kernel;                        // empty if the op's own `kernel` names it
  std::vector<std::vector<Scope>> axes;  // a value of an axis may set several names
  std::vector<Expression> where;
};

// The user's own code.
struct CommandSpec {
  std::vector<Pattern> arguments;
};

struct FunctionSpec {
  std::string place;
  std::string name;  // "trial.py:run" or "package.module:run"
  std::string python;
};

// An array if it has a `shape`, and otherwise one number.
struct ArgumentSpec {
  std::string name;
  std::string place;
  Pattern type;
  std::variant<double, Expression> value;
  std::vector<Expression> shape;
  std::vector<double> values;  // an array starts with random ones of these,
  std::vector<double> range;   // or from the first of these to the second
  double step = 0;
  bool is_output = false;
  bool is_cold = false;
  bool is_global = false;  // a variable of the code object, and no parameter
  double atol = 0;
  double rtol = 0;
};

struct GridSpec {
  std::vector<Expression> grid;
  std::vector<Expression> block;
  std::optional<Expression> lds_bytes;
};

struct ReferenceKernel {
  std::string place;
  Provider provider;
  GridSpec grid;
};

struct LaunchSpec {
  GridSpec grid;
  std::vector<ArgumentSpec> arguments;  // and then the globals
  std::variant<ReferenceKernel, CommandSpec, FunctionSpec> reference;
};

struct TuneSpec {
  std::string place;
  std::vector<Expression> require;   // of every shape
  std::vector<std::string> columns;  // the axes that are cells of a row too
  std::vector<CandidateSpec> candidates;
  std::variant<LaunchSpec, CommandSpec, FunctionSpec> method;
  std::vector<std::string> inputs;  // globs
  unsigned warmup = 1;
  unsigned repeats = 5;
  std::chrono::duration<double> timeout = std::chrono::minutes(1);
  std::string fingerprint;  // all of its text that bears on the result of one trial
};

// The names that every formula may use beside the key's.
Scope target_scope(const kb::Target& target);

// `op` is complete but for its `tune`.
std::shared_ptr<const TuneSpec> read_tune(const TomlValue& fields, const OpSpec& op);

}  // namespace aot
