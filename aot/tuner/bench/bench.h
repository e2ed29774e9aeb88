// The three ways to launch, check and time a candidate, behind one interface.
#pragma once

#include <memory>
#include <set>

#include "aot/cache/store.h"
#include "aot/manifest/tune.h"
#include "aot/tuner/gpu/answer.h"
#include "bundler/model/contents.h"

namespace aot {

struct Shape {
  std::vector<kb::KeyCell> key;
  Scope scope;  // the key and the target
};

// A kernel that has been built. An external one has no objects.
struct Code {
  bundler::Kernel kernel;
  std::vector<bundler::Object> objects;
  Id id;  // of both
};

struct Trial {
  const Shape& shape;
  const Code& code;
  const Code* reference;            // if that is a kernel
  std::vector<std::string> config;  // the cells of its row
  Scope scope;                      // the shape's, the axes, the settings and `kernel`
};

// What stays the same for a whole run.
struct BenchSetup {
  const OpSpec& op;
  const kb::Schema& schema;
  const std::set<kb::Variant>& variants;
  kb::Gpu gpu;
  std::string root;  // absolute
  const Store& store;
  std::string folder;  // absolute, and for files that last for one trial

  const TuneSpec& spec() const { return *op.tune; }
};

// A fault of the candidate is an Answer. One of the shape or of the project is thrown.
class Bench {
 public:
  virtual ~Bench() = default;

  // Differs once the user's code that would run the trial has changed.
  virtual std::string identity(const Trial& trial) = 0;

  virtual Answer start(const Trial& trial) = 0;
  virtual Answer sample() = 0;  // its text is the microseconds of one launch
  virtual Answer finish() { return {}; }
};

std::unique_ptr<Bench> make_launch_bench(const BenchSetup& setup, const LaunchSpec& spec);
std::unique_ptr<Bench> make_command_bench(const BenchSetup& setup, const CommandSpec& spec);
std::unique_ptr<Bench> make_function_bench(const BenchSetup& setup, const FunctionSpec& spec);

}  // namespace aot
