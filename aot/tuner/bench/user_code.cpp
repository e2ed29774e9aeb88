#include "aot/tuner/bench/user_code.h"

#include <llvm/Support/FormatVariadic.h>

#include "aot/cache/record.h"
#include "aot/manifest/embedded.h"
#include "aot/toolchain/generator.h"
#include "support/host/atomic_file.h"

namespace aot {
namespace {

constexpr size_t max_output = 64 << 20;

Arguments filled(const CommandSpec& spec, const Scope& scope) {
  Arguments arguments;
  for (const Pattern& pattern : spec.arguments) {
    arguments.push_back(pattern.fill(
        [&](const std::string& name) { return value_in(scope, name, pattern.place()); }));
  }
  return arguments;
}

std::string request_of(const char* verb, llvm::json::Value argument) {
  return llvm::formatv("{0}", llvm::json::Value(llvm::json::Array{verb, std::move(argument)}));
}

Arguments worker_command(const BenchSetup& setup, const FunctionSpec& spec) {
  const std::string script = setup.folder + "/python/aiter_aot_worker.py";
  kb::write_file(script, embedded_file("aot/tuner/bench/worker.py"),
                 kb::AtomicFile::Durability::unsynced);
  return {spec.python, "-u", script};
}

}  // namespace

UserCommand::UserCommand(const BenchSetup& setup, const CommandSpec& spec, kb::Seconds limit)
    : setup_(setup),
      spec_(spec),
      limit_(limit),
      runner_(setup.root, limit, {no_bytecode}, max_output) {
  if (spec.arguments.front().names().empty()) {
    const std::string program = spec.arguments.front().fill({});
    if (kb::find_program(program, setup.root)) return;
    throw kb::Error(spec.arguments.front().place(), kb::quote(program) + " is not a program");
  }
}

Id UserCommand::identity(const Scope& scope) {
  Scope all = scope;
  for (const char* own : {"bundle", "object", "symbol", "folder"}) {
    all.try_emplace(own, 1, CommandRecipe::output_mark);
  }
  const CommandRecipe recipe = {filled(spec_, all)};
  const std::string& program = recipe.arguments.front();
  // The interpreters of two environments are one file, and differ in their paths alone.
  Fields fields(ids_.get("program " + program, [&] {
    return program_id(program, setup_.root, setup_.store) + *kb::find_program(program, setup_.root);
  }));
  for (const std::string& file : inputs_of(recipe, setup_.root)) {
    const std::string path = kb::path_from(setup_.root, file);
    fields.add(ids_.get(path, [&] { return content_id(setup_.store, path); }));
  }
  return fields.id();
}

Answer UserCommand::run(const Scope& scope, const Scope& files) const {
  Scope all = scope;
  all.insert(files.begin(), files.end());
  const kb::ProcessResult result = runner_.run(filled(spec_, all));
  return result.ok() ? Answer{Outcome::ok, result.output} : failure_of(result, limit_);
}

UserFunction::UserFunction(const BenchSetup& setup, const FunctionSpec& spec, kb::Seconds limit)
    : limit_(limit),
      worker_(worker_command(setup, spec), setup.root, request_of("load", spec.name), spec.place),
      identity_(worker_.start()) {}

Answer UserFunction::ask(const char* verb, llvm::json::Value argument) {
  return worker_.ask(request_of(verb, std::move(argument)), limit_);
}

llvm::json::Value as_json(const std::string& text) {
  return llvm::json::isUTF8(text) ? text : llvm::json::fixUTF8(text);
}

}  // namespace aot
