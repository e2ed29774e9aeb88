#include "aot/tuner/bench/host_reference.h"

#include <fmt/core.h>

#include "aot/tuner/bench/arguments.h"
#include "support/host/amounts.h"
#include "support/host/atomic_file.h"

namespace aot {
namespace {

namespace json = llvm::json;

constexpr uint64_t max_bytes = 2'000'000'000;  // of all the arrays

std::string converted(std::string bytes, const ElementType& from, const ElementType& to) {
  if (&from == &to) return bytes;
  std::string result;
  for (size_t at = 0; at < bytes.size(); at += from.size) to.append(result, from.read(&bytes[at]));
  return result;
}

Array as_in_its_file(Array array) {
  array.pattern = converted(array.pattern, *array.type, array.type->in_files());
  array.type = &array.type->in_files();
  return array;
}

}  // namespace

HostReference::HostReference(const BenchSetup& setup, const LaunchSpec& spec, kb::Seconds limit)
    : spec_(spec), folder_(setup.folder + "/arrays") {
  if (const auto* command = std::get_if<CommandSpec>(&spec.reference)) {
    command_.emplace(setup, *command, limit);
  } else {
    function_.emplace(setup, std::get<FunctionSpec>(spec.reference), limit);
  }
}

Id HostReference::identity(const Shape& shape) {
  return command_ ? command_->identity(shape.scope) : function_->identity();
}

json::Array HostReference::describe(const Trial& trial, const std::vector<Array>& arrays) const {
  json::Array arguments;
  for (const Array& array : arrays) {
    arguments.push_back(json::Object{{"name", array.name},
                                     {"path", as_json(path_of(array))},
                                     {"format", std::string(1, array.type->in_files().format)},
                                     {"shape", json::Array(array.shape)}});
  }
  for (const ArgumentSpec& argument : spec_.arguments) {
    if (!argument.shape.empty()) continue;
    const ElementType& type = type_of(argument, trial.scope);
    const long double number = number_of(argument, trial.scope);
    std::string rounded;
    type.append(rounded, number);
    json::Value value = type.read(rounded.data());
    if (!type.is_real() && number < 0) value = static_cast<int64_t>(number);
    if (!type.is_real() && number >= 0) value = static_cast<uint64_t>(number);
    arguments.push_back(json::Object{{"name", argument.name}, {"value", std::move(value)}});
  }
  return arguments;
}

void HostReference::compute(const Trial& trial, std::vector<Array>& arrays) {
  uint64_t total = 0;
  for (const Array& array : arrays) total += array.bytes();
  if (total > max_bytes) {
    throw kb::Error(fmt::format("its arrays take {}, and only a reference kernel gets more than {}",
                                kb::show_bytes(total), kb::show_bytes(max_bytes)));
  }
  const kb::TemporaryFolder folder(folder_);
  for (const Array& array : arrays) {
    kb::write_file(path_of(array), as_in_its_file(array).contents(),
                   kb::AtomicFile::Durability::unsynced);
  }
  const Answer answer = command_ ? command_->run(trial.shape.scope, {{"folder", folder_}})
                                 : function_->ask("reference", describe(trial, arrays));
  if (!answer.ok()) throw kb::Error("the reference failed: " + answer.text);
  for (Array& array : arrays) {
    if (!array.use.is_output) continue;
    const ElementType& stored = array.type->in_files();
    std::string bytes = kb::read_file(path_of(array)).value_or("");
    const uint64_t size = array.bytes() / array.type->size * stored.size;
    if (bytes.size() != size) {
      throw kb::Error(fmt::format("the reference left {} bytes in {}, and not {}", bytes.size(),
                                  array.name, size));
    }
    array.expected = converted(std::move(bytes), stored, *array.type);
  }
}

}  // namespace aot
