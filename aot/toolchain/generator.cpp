// Runs a program that writes a code object, such as a script around Triton. What it reads cannot be
// seen from here, so it is cached by the files that its command and the manifest name.
#include "aot/toolchain/generator.h"

#include <unistd.h>

#include <llvm/Support/JSON.h>

#include "support/error.h"
#include "support/host/files.h"

namespace aot {
namespace {

using Settings = std::map<std::string, std::string>;

constexpr size_t max_settings_bytes = 64 << 10;
constexpr std::ptrdiff_t max_settings_brackets = 100;  // the parser recurses

Settings parse_settings(const std::string& text) {
  const auto refuse = [](const std::string& cause) {
    return kb::Error("the generator's settings " + cause);
  };
  if (text.size() > max_settings_bytes ||
      std::ranges::count(text, '[') + std::ranges::count(text, '{') > max_settings_brackets) {
    throw refuse("are too large");
  }
  llvm::Expected<llvm::json::Value> json = llvm::json::parse(text);
  if (!json) throw refuse("are not JSON: " + llvm::toString(json.takeError()));
  if (json->getAsObject() == nullptr) throw refuse("are not a JSON object");

  Settings settings;
  for (const auto& [name, value] : *json->getAsObject()) {
    std::string& setting = settings[name.str()];
    if (const auto string = value.getAsString()) {
      setting = *string;
    } else if (const auto integer = value.getAsInteger()) {
      setting = std::to_string(*integer);
    } else if (const auto boolean = value.getAsBoolean()) {
      setting = *boolean ? "true" : "false";
    } else {
      throw refuse("give " + kb::quote(name.str()) + " no string, integer or boolean");
    }
  }
  return settings;
}

class Generator : public Toolchain {
 public:
  Generator(Anchors project, const Store& store) : project_(std::move(project)), store_(store) {}

  CommandKey key(const Job& job) override {
    const auto& recipe = std::get<CommandRecipe>(job.recipe);
    if (recipe.arguments.empty()) throw kb::Error("the command is empty");
    const std::string& name = recipe.arguments.front();
    const Id& program =
        programs_.get(name, [&] { return program_id(name, project_.root, store_); });
    return {.family = Fields("generator", job.arch, project_.portable(recipe.inputs)).id(),
            .instance = Fields(recipe.arguments).id(),
            .flags = Fields(project_.portable(inputs_of(recipe, project_.root))).id(),
            .tools = program};
  }

  Arguments command(const Job& job, const std::string& object) const override {
    return arguments_of(std::get<CommandRecipe>(job.recipe), object);
  }

  JobOutput compile(const Job& job, const JobContext& context) override {
    JobOutput output{context.launch(command(job, context.object()), {no_bytecode})};
    output.reads.opaque_files = inputs_of(std::get<CommandRecipe>(job.recipe), project_.root);
    const std::string path = context.object() + ".json";
    const std::optional<std::string> settings = kb::read_file(path);
    unlink(path.c_str());
    if (settings && output.process.ok()) output.settings = parse_settings(*settings);
    return output;
  }

 private:
  Anchors project_;
  const Store& store_;
  kb::Memo<Id> programs_;
};

}  // namespace

std::unique_ptr<Toolchain> make_generator(const Anchors& project, const Store& store) {
  return std::make_unique<Generator>(project, store);
}

Id program_id(const std::string& name, const std::string& root, const Store& store) {
  const std::optional<std::string> path = kb::find_program(name, root);
  Id id = path ? content_id(store, *path) : Id();
  if (id.empty()) throw kb::Error(kb::quote(name) + " is not a program");
  return id;
}

Arguments inputs_of(const CommandRecipe& recipe, const std::string& root) {
  for (const std::string& input : recipe.inputs) {
    if (!kb::is_file(kb::path_from(root, input))) {
      throw kb::Error("the input " + kb::quote(input) + " is not a file");
    }
  }
  Arguments inputs = recipe.inputs;
  for (const std::string& argument : std::span(recipe.arguments).subspan(1)) {
    if (argument.find(CommandRecipe::output_mark) != std::string::npos) continue;
    const std::string name =
        argument.substr(argument.starts_with('-') ? argument.find('=') + 1 : 0);
    if (kb::is_file(kb::path_from(root, name))) inputs.push_back(name);
  }
  return inputs;
}

Arguments arguments_of(const CommandRecipe& recipe, const std::string& output) {
  Arguments arguments = recipe.arguments;
  for (std::string& argument : arguments) {
    argument = kb::replaced(argument, {&CommandRecipe::output_mark, 1}, output);
  }
  return arguments;
}

}  // namespace aot
