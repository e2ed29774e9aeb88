#include "aot/build/cached_toolchain.h"

#include <set>

#include "support/host/files.h"

namespace aot {
namespace {

std::vector<std::string> input_folders(const std::vector<const Job*>& jobs) {
  std::set<std::string> folders;
  for (const Job* job : jobs) {
    if (const auto* const recipe = std::get_if<SourceRecipe>(&job->recipe)) {
      folders.emplace(kb::folder_of(recipe->source));
      for (const std::string& flag : recipe->flags) {
        if (flag.starts_with("-I")) folders.insert(flag.substr(2));
      }
      folders.insert(recipe->include_dirs.begin(), recipe->include_dirs.end());
    } else {
      for (const std::string& input : std::get<CommandRecipe>(job->recipe).inputs) {
        folders.emplace(kb::folder_of(input));
      }
    }
  }
  return {folders.begin(), folders.end()};
}

JobCode code_in(CacheEntry entry) {
  FieldReader fields(entry.metadata);
  JobCode code = {.symbols = fields.list(), .settings = fields.pairs()};
  for (kb::Blob& output : entry.outputs) {
    code.objects.push_back({std::move(output), kb::parse_gpu(fields.text()).id});
  }
  // Only a warm-up's objects have more.
  for (CodeObject& object : code.objects) {
    object.name = fields.text();
    object.is_member = fields.number() != 0;
  }
  return code;
}

}  // namespace

CachedToolchain::Lookup CachedToolchain::find(const Job& job, bool allows_pch) {
  CommandKey key = toolchain_->key(job);
  auto [entry, reason, cost] = cache_.find(key, allows_pch);
  return {std::move(key), entry ? std::optional(code_in(std::move(*entry))) : std::nullopt,
          std::move(reason), cost};
}

void CachedToolchain::start_recording(const std::vector<const Job*>& jobs) {
  cache_.start_recording(input_folders(jobs));
}

JobCode CachedToolchain::keep(const CommandKey& key, const JobOutput& output, Cost cost,
                              const JobCode& code) {
  Fields metadata(code.symbols, code.settings);
  std::vector<kb::Blob> outputs;
  for (const CodeObject& object : code.objects) {
    metadata.add(object.target.str());
    outputs.push_back(object.data);
  }
  for (const CodeObject& object : code.objects) {
    if (!object.name.empty()) metadata.add_pair(object.name, object.is_member ? "1" : "0");
  }
  const Id record = cache_.recorder().record(output.reads);
  return code_in(cache_.keep(key, cost, {outputs, metadata.bytes(), output.used_pch, record}));
}

Toolchains::Toolchains(std::span<const Job> jobs, const ToolchainOptions& options,
                       const Anchors& project, const Store& store, kb::Diagnostics& diagnostics) {
  for (const Job& job : jobs) {
    const Kind kind = kind_of(job);
    if (toolchains_.at(kind)) continue;
    auto toolchain = kind == warm_up ? make_warm_up(project, store)
                     : kind == generator
                         ? make_generator(project, store)
                         : (kind == nvcc ? make_nvcc : make_clang)(options, project, store);
    if (!toolchain->warning().empty()) diagnostics.warning("", toolchain->warning());
    toolchains_.at(kind) = std::make_unique<CachedToolchain>(std::move(toolchain), project, store);
  }
}

std::vector<std::string> Toolchains::input_paths() const {
  std::vector<std::string> paths;
  for (const auto& toolchain : toolchains_) {
    if (toolchain) std::ranges::move(toolchain->input_paths(), std::back_inserter(paths));
  }
  return paths;
}

Toolchains::Kind Toolchains::kind_of(const Job& job) {
  if (std::holds_alternative<CommandRecipe>(job.recipe))
    return job.is_warm_up() ? warm_up : generator;
  return kb::is_cuda(job.arch) ? nvcc : clang;
}

}  // namespace aot
