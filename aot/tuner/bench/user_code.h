// The user's command and the user's Python function, whether they run a trial or are a reference.
#pragma once

#include <llvm/Support/JSON.h>

#include "aot/tuner/bench/bench.h"
#include "aot/tuner/bench/worker.h"
#include "support/host/memo.h"

namespace aot {

class UserCommand {
 public:
  UserCommand(const BenchSetup& setup, const CommandSpec& spec, kb::Seconds limit);

  // Of the program, and of each file of the user's that an argument names.
  Id identity(const Scope& scope);

  // `files` has the placeholders that stand for the tuner's own. The text of `ok` is its output.
  Answer run(const Scope& scope, const Scope& files) const;

 private:
  const BenchSetup& setup_;
  const CommandSpec& spec_;
  kb::Seconds limit_;
  kb::Runner runner_;
  kb::Memo<Id> ids_;
};

class UserFunction {
 public:
  // Imports it, or throws an Error at its place.
  UserFunction(const BenchSetup& setup, const FunctionSpec& spec, kb::Seconds limit);

  const Id& identity() const { return identity_; }  // of all that importing it imported

  // The verbs are those of worker.py.
  Answer ask(const char* verb, llvm::json::Value argument = nullptr);

 private:
  kb::Seconds limit_;
  Worker worker_;
  Id identity_;
};

// Bytes that are not UTF-8 become U+FFFD.
llvm::json::Value as_json(const std::string& text);

}  // namespace aot
