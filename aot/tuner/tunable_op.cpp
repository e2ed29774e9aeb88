#include "aot/tuner/tunable_op.h"

#include <fmt/core.h>

#include "aot/cache/folder.h"
#include "support/host/usage_error.h"
#include "support/text.h"

namespace aot {
namespace {

const OpSpec* find_op(const Project& project, const std::string& name) {
  const auto op = std::ranges::find(project.manifest.ops, name, &OpSpec::name);
  return op != project.manifest.ops.end() ? &*op : nullptr;
}

// For a copy of the built-in project that does not say how to tune its GEMMs.
std::shared_ptr<const TuneSpec> borrowed_tune(const Project& built_in, const OpSpec& op) {
  TuneSpec spec = *op.tune;
  auto& reference = std::get<ReferenceKernel>(std::get<LaunchSpec>(spec.method).reference);
  Pattern& source = reference.provider.path;
  source = {std::filesystem::absolute(built_in.root / source.fill({})).native(), Pattern::Use::path,
            source.place()};
  return std::make_shared<const TuneSpec>(std::move(spec));
}

[[noreturn]] void refuse(const Project& project, const std::string& name) {
  if (const OpSpec* const op = find_op(project, name)) {
    throw kb::UsageError(op->place, kb::quote(name) + " has no [op.tune] to say how to tune it");
  }
  std::vector<std::string> names;
  for (const OpSpec& op : project.manifest.ops) {
    if (op.tune) names.push_back(op.name);
  }
  throw kb::UsageError(
      "--op", fmt::format("the project '{}' has no op {}; it can tune {}", project.manifest.name,
                          kb::quote(name), names.empty() ? "none" : kb::join(names, ", ")));
}

}  // namespace

TunableOp open_tunable_op(const TuneRequest& request, kb::Diagnostics& diagnostics) {
  const Project built_in =
      open_built_in_project(cache_folder(request.compile.cache_dir, diagnostics), diagnostics);
  const OpSpec* const built_in_op = find_op(built_in, request.op);
  const bool is_built_in = built_in_op != nullptr && built_in_op->tune;

  ProjectOptions chosen = {.manifest = request.manifest, .root = request.root, .profile = "0"};
  if (is_built_in && !request.manifest) chosen.preset = "builtin";
  OpenedProject opened = open_for_planning(chosen, {}, request.compile, diagnostics);
  const OpSpec* const found = find_op(opened.project, request.op);
  if (found == nullptr) refuse(opened.project, request.op);
  OpSpec op = *found;
  if (!op.tune && is_built_in && op.rules.key == built_in_op->rules.key && !op.names_kernels()) {
    op.tune = borrowed_tune(built_in, *built_in_op);
  }
  if (!op.tune) refuse(opened.project, request.op);
  return {std::move(opened), std::move(op)};
}

}  // namespace aot
