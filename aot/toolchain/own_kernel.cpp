#include "aot/toolchain/own_kernel.h"

#include <unistd.h>

#include <re2/re2.h>

#include "aot/cache/includes.h"
#include "aot/job/check.h"
#include "aot/toolchain/instance.h"
#include "support/error.h"
#include "support/host/amounts.h"
#include "support/host/files.h"

namespace aot {
namespace {

using Names = std::vector<std::string>;

constexpr size_t max_files_read = 64;

// The text of a source and of the project's headers that it includes.
std::string project_text(const SourceRecipe& recipe, const std::string& root) {
  Names paths = {kb::real_path(kb::path_from(root, recipe.source))};
  std::string all;
  for (size_t i = 0; i < std::min(paths.size(), max_files_read); ++i) {
    const std::string text = kb::read_file(paths[i]).value_or("");
    Names folders = recipe.include_dirs;
    folders.emplace_back(kb::folder_of(paths[i]));
    for (const Include& include : includes_in(text)) {
      for (const std::string& folder : folders) {
        const std::string path =
            kb::real_path(kb::path_from(root, kb::path_from(folder, include.name)));
        if (kb::is_file(path) && std::ranges::count(paths, path) == 0) paths.push_back(path);
      }
    }
    all += text;
  }
  return all;
}

// It launches or instantiates a kernel itself, or has more plain kernels than the job keeps.
bool seems_to_have_others(const Job& job, const std::string& root) {
  static const RE2 instantiates(R"(<<<|hipLaunchKernel|template\s+(__global__|__attribute__))",
                                RE2::Latin1);
  static const RE2 kernel(R"(([^;}]*)(?:__global__|__attribute__\(\(global))", RE2::Latin1);
  const std::string text = project_text(std::get<SourceRecipe>(job.recipe), root);
  if (RE2::PartialMatch(text, instantiates)) return true;
  size_t kernels = job.kept_kernels->count("");
  re2::StringPiece rest(text);
  for (std::string before; RE2::FindAndConsume(&rest, kernel, &before);) {
    if (before.find("template") == std::string::npos) ++kernels;
  }
  return kernels > job.kept_kernels->size();
}

// Throws if one of the job's kernels is not there.
std::set<std::string> kept_symbols(Job job, const Names& kernels, const std::string& instance) {
  std::set<std::string> kept;
  job.takes_only_kernel = false;
  const SymbolIndex index(kernels);
  for (const std::string& name : *job.kept_kernels) {
    job.kernel = name;
    kept.insert(name.empty() && !instance.empty() ? instance : index.choose(job));
  }
  return kept;
}

// How many kernels of the finished object nobody asked for. A bad object is reported later.
size_t count_others(const Job& job, const std::string& object) try {
  Names kernels = check_object(job, kb::read_file(object).value_or("")).symbols;
  // The back end adds these, to run constructors.
  std::erase_if(kernels,
                [](const std::string& name) { return name.starts_with("amdgcn.device."); });
  return kernels.size() - kept_symbols(job, kernels, "").size();
} catch (const kb::Error&) {
  return 0;
}

}  // namespace

std::optional<std::set<std::string>> kernels_to_keep(const Job& job, const Names& kernels,
                                                     std::string_view listing) try {
  const std::string instance = instance_in(listing, kernels);
  if (instance.empty() && job.kept_kernels->contains("")) return std::nullopt;
  std::set<std::string> kept = kept_symbols(job, kernels, instance);
  return kept.size() < kernels.size() ? std::optional(std::move(kept)) : std::nullopt;
} catch (const kb::Error&) {
  return std::nullopt;  // so that the check of the whole object can list what it has
}

JobOutput OwnKernelCompiler::compile(Toolchain& toolchain, const Job& job,
                                     const JobContext& context) {
  if (!job.kept_kernels) return toolchain.compile(job, context);
  std::atomic<bool>& has_others = *has_others_.get(std::get<SourceRecipe>(job.recipe).source, [&] {
    return std::make_unique<std::atomic<bool>>(seems_to_have_others(job, root_));
  });
  const JobContext own_context = {context.runner, context.launcher, context.files + "-own"};
  const auto compile_own = [&] {
    std::optional<JobOutput> output = toolchain.compile_kept_kernels(job, own_context);
    // Only the ordinary command may fail a job, since that is the one the user is shown.
    if (output && output->process.end == kb::ProcessResult::End::failed) output.reset();
    if (output && output->process.ok())
      rename(own_context.object().c_str(), context.object().c_str());
    has_others = output.has_value();
    return output;
  };

  const bool starts_with_own = has_others;
  std::optional<JobOutput> output = starts_with_own ? compile_own() : std::nullopt;
  if (!output) {
    JobOutput whole = toolchain.compile(job, context);
    // It may be another kernel that does not compile for this arch.
    const bool may_have_others =
        whole.process.ok()
            ? count_others(job, context.object()) > 0
            : whole.process.end == kb::ProcessResult::End::failed && !toolchain.is_wrapped();
    if (may_have_others && !starts_with_own) output = compile_own();
    if (!output) output = std::move(whole);
  }
  if (const size_t others = output->process.ok() ? count_others(job, context.object()) : 0) {
    output->warning = "the object also holds " + kb::counted(others, "kernel") +
                      " that no row asks for, which this compiler and its flags cannot leave out";
  }
  return std::move(*output);
}

}  // namespace aot
