#include "aot/toolchain/headers.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include <re2/re2.h>

#include "aot/cache/includes.h"
#include "support/host/files.h"

namespace aot {
namespace {

using Jobs = std::vector<const Job*>;

// A header costs a little more than the parse that it saves each job.
constexpr size_t min_jobs = 2;
constexpr int max_include_depth = 8;

const SourceRecipe& recipe_of(const Job* job) { return std::get<SourceRecipe>(job->recipe); }

// Each has include guards or may be read twice, since the source will include it again.
const RE2& library_headers() {
  static const RE2 names(
      R"(hip/hip_(runtime|runtime_api|common|version|fp16|bf16|bfloat16|vector_types)\.h|)"
      R"(c(assert|float|limits|math|stddef|stdint|stdio|stdlib|string)|)"
      R"((assert|float|limits|math|stddef|stdint|stdio|stdlib|string)\.h|)"
      "algorithm|array|bit|complex|concepts|functional|initializer_list|iostream|limits|memory|"
      "numeric|optional|string|tuple|type_traits|utility|vector");
  return names;
}

// Debug information lists declarations in the order that they were loaded, which a header changes.
// A forced include is the project's own code, and leading_includes() takes __CUDACC__ for unset.
bool allows_headers(const SourceRecipe& recipe) {
  static const RE2 obstacle(
      "^(-g[^0]|-g$|@|--config|--?include|--?imacros)|save-temps|pch|module|__CUDACC__");
  const auto is_obstacle = [](const std::string& flag) {
    return RE2::PartialMatch(flag, obstacle);
  };
  return std::ranges::none_of(recipe.flags, is_obstacle) && !recipe.defines.contains("__CUDACC__");
}

bool is_library_header(const Include& include) {
  return include.kind == Include::Kind::angled && RE2::FullMatch(include.name, library_headers());
}

// The library headers that the compiler meets before any other code, through the project's own
// headers if need be.
std::string opening_includes(const SourceRecipe& recipe, const std::string& root) {
  std::string text;
  std::string path = kb::path_from(root, recipe.source);
  for (int depth = 0; depth < max_include_depth; ++depth) {
    const std::vector<Include> includes = leading_includes(kb::read_file(path).value_or(""));
    auto include = includes.begin();
    for (; include != includes.end() && is_library_header(*include); ++include) {
      text += "#include <" + include->name + ">\n";
    }
    if (include == includes.end() || include->kind != Include::Kind::quoted) break;
    path = kb::path_from(kb::folder_of(path), include->name);
  }
  return text;
}

HeaderPlan plan_opening(const Jobs& jobs, const std::string& text) {
  HeaderPlan plan{jobs.front()->arch, recipe_of(jobs.front()), text, jobs};
  plan.recipe.source = plan.recipe.instantiate = "";
  std::set<std::string> others;
  for (const Job* job : jobs) {
    const auto& defines = recipe_of(job).defines;
    std::erase_if(plan.recipe.defines, [&](const auto& define) {
      return !defines.contains(define.first) || defines.at(define.first) != define.second;
    });
    for (const auto& [name, value] : defines) others.insert(name);
  }
  for (const auto& [name, value] : plan.recipe.defines) others.erase(name);
  plan.other_defines.assign(others.begin(), others.end());
  return plan;
}

}  // namespace

std::vector<HeaderPlan> plan_headers(std::span<const Job* const> jobs, const std::string& root) {
  using Strings = std::vector<std::string>;
  std::map<std::string, std::string> openings;
  std::map<std::tuple<std::string, std::string, Strings, Strings>, Jobs> groups;
  for (const Job* job : jobs) {
    const SourceRecipe& recipe = recipe_of(job);
    if (!allows_headers(recipe)) continue;
    const auto [opening, is_new] = openings.try_emplace(recipe.source);
    if (is_new) opening->second = opening_includes(recipe, root);
    groups[{opening->second, job->arch, recipe.flags, recipe.include_dirs}].push_back(job);
  }
  std::vector<HeaderPlan> plans;
  for (const auto& [key, group] : groups) {
    if (group.size() >= min_jobs) plans.push_back(plan_opening(group, std::get<0>(key)));
  }
  return plans;
}

}  // namespace aot
