#include "aot/build/generate.h"

#include <fcntl.h>

#include <fmt/core.h>

#include "aot/cache/folder.h"
#include "aot/toolchain/generator.h"
#include "support/host/files.h"
#include "support/host/glob.h"

namespace aot {
namespace {

namespace fs = std::filesystem;

// A file may hold the folder's own path, which is new for each run.
Id contents_of(const std::string& folder) {
  std::map<std::string, Id> files;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string& path = entry->path().native();
    files[path.substr(folder.size())] =
        id_of(kb::replaced(kb::read_file(path).value_or(""), folder, "{out}"));
  }
  return error ? "" : Fields(files).id();
}

class StepRunner {
 public:
  StepRunner(const Store& store, std::string root, const CompileOptions& options,
             kb::Diagnostics& diagnostics)
      : store_(store), root_(std::move(root)), options_(options), diagnostics_(diagnostics) {}

  // Returns the step's folder.
  std::string bring_up_to_date(const GenerateStep& step, const CommandRecipe& recipe) const {
    const Arguments inputs = inputs_of(recipe, root_);
    const ChangeWatch watch(store_.scratch() + "clock", {root_, store_.folder() + "/tmp"});
    // The arguments name the folder of an earlier step, which is new whenever that has run.
    Fields key("generate", store_.folder(), recipe.arguments,
               program_id(recipe.arguments.front(), root_, store_));
    for (const std::string& input : inputs) {
      key.add(input);
      key.add(content_id(store_, kb::path_from(root_, input)));
    }

    const std::string note = store_.read(Store::EntryKind::notes, key.id()).value_or("");
    FieldReader fields(note);
    std::string known(fields.text());
    const Id contents(fields.text());
    const bool is_cached = !known.empty() && contents_of(known) == contents;
    if (is_cached) utimensat(AT_FDCWD, known.c_str(), nullptr, 0);  // its last use, for a trim
    if (is_cached && options_.checked_jobs == 0) return known;

    kb::TemporaryFolder folder(
        store_.path(Store::EntryKind::generated, Fields(store_.scratch(), step.name).id()));
    if (options_.explain && !is_cached) {
      diagnostics_.note("the step " + kb::quote(step.name) +
                        " runs, since the cache has no result of this command and these inputs");
    }
    run(arguments_of(recipe, folder.path()));
    const Id made = contents_of(folder.path());
    if (is_cached && made == contents) return known;

    std::set<std::string> steady;
    const auto changed = std::ranges::find_if(inputs, [&](const std::string& input) {
      return watch.has_changed(kb::path_from(root_, input), steady);
    });
    if (changed == inputs.end()) {
      store_.write(Store::EntryKind::notes, key.id(), Fields(folder.path(), made).bytes());
    } else {
      diagnostics_.warning(step.place,
                           *changed + " changed while the step ran, so it is not cached");
    }
    std::string path = folder.keep();
    if (!is_cached) return path;
    throw kb::Error(
        "its files in the cache differ from those that it writes now; list all that it reads in "
        "`inputs`");
  }

 private:
  void run(const Arguments& command) const {
    const kb::ProcessResult result =
        kb::Runner(root_, options_.timeout, {fixed_date}).run(command, {no_bytecode});
    kb::resume_interrupt();
    if (!result.ok()) {
      throw kb::Error(
          fmt::format("the command {}\n  command: cd {} && {}\n{}", result.how,
                      kb::shell_text({root_}), kb::shell_text(command),
                      kb::replaced("  " + std::string(kb::trim(result.output)), "\n", "\n  ")));
    }
    diagnostics_.relay(result.output);
  }

  const Store& store_;
  std::string root_;
  const CompileOptions& options_;
  kb::Diagnostics& diagnostics_;
};

CommandRecipe recipe_of(const GenerateStep& step, const fs::path& root,
                        kb::Diagnostics& diagnostics) {
  CommandRecipe recipe;
  for (const Pattern& argument : step.command) {
    recipe.arguments.push_back(argument.fill(
        [](const std::string&) { return std::string(1, CommandRecipe::output_mark); }));
  }
  for (const std::string& glob : step.inputs) {
    const auto files = kb::has_wildcards(glob) ? kb::find_files(root, glob) : std::vector{glob};
    if (files.empty()) diagnostics.warning(step.place, "no file matches " + kb::quote(glob));
    recipe.inputs.insert(recipe.inputs.end(), files.begin(), files.end());
  }
  return recipe;
}

}  // namespace

GeneratedFiles run_generate_steps(const Project& project, const CompileOptions& options,
                                  kb::Diagnostics& diagnostics) {
  if (project.manifest.generate.empty()) return {};
  GeneratedFiles generated = {
      .cache = std::make_shared<Store>(cache_folder(options.cache_dir, diagnostics))};
  if (generated.cache->folder().find_first_of("*?[{") != std::string::npos) {
    throw kb::Error(generated.cache->folder(),
                    "generated files cannot lie in a folder with any of *?[{ in its path; name "
                    "another with --cache-dir");
  }
  const StepRunner runner(*generated.cache, fs::canonical(project.root), options, diagnostics);
  for (size_t number = 0; number < project.manifest.generate.size(); ++number) {
    const GenerateStep step =
        with_generated_files(project, generated, diagnostics).manifest.generate[number];
    try {
      const CommandRecipe recipe = recipe_of(step, project.root, diagnostics);
      generated.folders[step.name] = runner.bring_up_to_date(step, recipe);
      for (const std::string& input : inputs_of(recipe, project.root)) {
        generated.inputs.push_back(project.path_of(input));
      }
    } catch (const kb::Error& error) {
      throw kb::Error(step.place, "the step " + kb::quote(step.name) + ": " + error.what());
    }
  }
  return generated;
}

Project with_generated_files(Project project, const GeneratedFiles& generated,
                             kb::Diagnostics& diagnostics) {
  if (generated.folders.empty()) return project;
  project.manifest = parse_manifest(project.manifest_text, project.manifest_path, project.root,
                                    diagnostics, generated.folders);
  return project;
}

}  // namespace aot
