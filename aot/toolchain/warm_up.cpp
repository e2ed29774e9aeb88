// Runs a program that makes Triton or FlyDSL compile, and takes what they cache. The Python package
// kbundle.warmup stands in for the GPU. This program carries a copy, so that none need be
// installed.
#include <unistd.h>

#include "aot/manifest/embedded.h"
#include "aot/toolchain/generator.h"
#include "aot/toolchain/python_modules.h"
#include "bundler/input/inputs.h"
#include "bundler/jit/caches.h"
#include "support/error.h"
#include "support/host/atomic_file.h"
#include "support/host/files.h"
#include "support/text.h"

namespace aot {
namespace {

constexpr std::string_view package = "packaging/python/kbundle";

// Those that choose a Python's packages, or what a JIT makes of a kernel.
std::set<std::string> variables_that_matter() {
  std::set<std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    const auto starts = [&](std::string_view start) { return variable.starts_with(start); };
    if (std::ranges::any_of(std::array{"PYTHON", "PYENV_VERSION=", "TRITON_", "FLYDSL_", "AMDGCN_",
                                       "AITER_", "ROCM_PATH="},
                            starts) &&
        std::ranges::none_of(std::array{"AITER_AOT_", "AITER_GPU_TARGETS=", "TRITON_CACHE_DIR=",
                                        "FLYDSL_RUNTIME_CACHE_DIR="},
                             starts)) {
      variables.emplace(variable);
    }
  }
  return variables;
}

class WarmUp : public Toolchain {
 public:
  WarmUp(Anchors project, const Store& store) : project_(std::move(project)), store_(store) {
    Fields fields(variables_that_matter());
    for (const auto& [name, bytes] : embedded_files()) {
      if (!kb::is_within(kb::folder_of(kb::folder_of(name)), package)) continue;
      const bool is_startup = name.ends_with("sitecustomize.py");
      kb::write_file(
          helper_.path() + (is_startup ? "/" : "/kbundle_warmup/") + std::string(kb::name_of(name)),
          bytes, kb::AtomicFile::Durability::unsynced);
      fields.add(bytes);
    }
    surroundings_ = fields.id();
  }

  std::string reason_to_omit(const Job& job) override {
    const auto& recipe = std::get<CommandRecipe>(job.recipe);
    if (recipe.needs.empty()) return "";
    const std::string& python = recipe.arguments.front();
    return lacks_.get(Fields(python, recipe.needs).bytes(),
                      [&] { return lack_of_modules(python, recipe.needs, project_.root); });
  }

  CommandKey key(const Job& job) override {
    const auto& recipe = std::get<CommandRecipe>(job.recipe);
    const std::string& name = recipe.arguments.front();
    // The interpreters of two environments are one file, and differ in their paths alone.
    const Id& program = programs_.get(name, [&] {
      return Fields(program_id(name, project_.root, store_),
                    kb::find_program(name, project_.root).value_or(""), surroundings_)
          .id();
    });
    return {.family = Fields("warm-up", job.arch, project_.portable(recipe.inputs)).id(),
            .instance = Fields(recipe.arguments, recipe.cu_count).id(),
            .flags = Fields(project_.portable(inputs_of(recipe, project_.root))).id(),
            .tools = program};
  }

  Arguments command(const Job& job, const std::string& /*object*/) const override {
    Arguments command = {"python3", "-m", "kbundle.warmup", target_of(job), "jit-cache"};
    for (std::string word : std::get<CommandRecipe>(job.recipe).arguments) {
      if (word.starts_with("kbundle_warmup")) word[word.find('_')] = '.';
      command.push_back(word);
    }
    return command;
  }

  JobOutput compile(const Job& job, const JobContext& context) override {
    const auto& recipe = std::get<CommandRecipe>(job.recipe);
    const kb::TemporaryFolder folder(context.files + "-jit");
    const std::optional<std::string> python_path = kb::environment("PYTHONPATH");
    JobOutput output{context.launch(
        recipe.arguments,
        {no_bytecode, "PYTHONPATH=" + helper_.path() + (python_path ? ":" + *python_path : ""),
         "KBUNDLE_WARMUP_TARGET=" + target_of(job), "KBUNDLE_WARMUP_FOLDER=" + folder.path(),
         "KBUNDLE_WARMUP_SHARED=" + helper_.path() + "/host-modules"})};
    if (!output.process.ok()) return output;

    output.reads.opaque_files = inputs_of(recipe, project_.root);
    const std::string read = kb::read_file(folder.path() + "/inputs").value_or("");
    for (const std::string_view path : kb::split(read, {"\0", 1})) {
      if (!path.empty() && !kb::is_within(path, helper_.path()))
        output.reads.opaque_files.emplace_back(path);
    }
    collect(job, folder.path(), output);
    return output;
  }

 private:
  static std::string target_of(const Job& job) {
    const uint32_t count = std::get<CommandRecipe>(job.recipe).cu_count;
    return job.arch + (count == 0 ? "" : ":" + std::to_string(count));
  }

  static void collect(const Job& job, const std::string& folder, JobOutput& output) {
    // Apart, so that the entries have the names that `pack` gives those of a cache.
    std::vector<std::string> caches = {folder + "/triton", folder + "/flydsl"};
    std::erase_if(caches, [](const std::string& cache) { return !kb::is_folder(cache); });
    std::vector<bundler::InputFile> files = bundler::list_inputs(caches);
    // With no GPU, these are not measurements.
    std::erase_if(files, [](const auto& file) { return file.name.ends_with(".autotune.json"); });
    const bundler::JitEntries entries =
        bundler::take_jit_entries(files, {{{{std::string(kb::plain_arch(job.arch))}}}}, 1);
    output.code.emplace();
    for (const bundler::Object& object : entries.objects)
      output.code->objects.push_back({object.data, object.target, object.name, object.is_member});
    output.warning = kb::join(entries.warnings, "; ", &kb::Error::cause);
    if (!std::ranges::all_of(entries.objects, &bundler::Object::is_member) ||
        kb::is_file(folder + "/nothing"))
      return;
    output.process.end = kb::ProcessResult::End::failed;
    output.process.how = "made Triton and FlyDSL compile nothing for " + job.arch;
  }

  Anchors project_;
  const Store& store_;
  kb::TemporaryFolder helper_{store_.scratch() + "warm-up"};
  Id surroundings_;
  kb::Memo<Id> programs_;
  kb::Memo<std::string> lacks_;
};

}  // namespace

std::unique_ptr<Toolchain> make_warm_up(const Anchors& project, const Store& store) {
  return std::make_unique<WarmUp>(project, store);
}

}  // namespace aot
