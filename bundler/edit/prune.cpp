#include "bundler/edit/prune.h"

#include <algorithm>

#include <fmt/core.h>

#include "support/error.h"
#include "support/text.h"

namespace bundler {
namespace {

bool can_run(const kb::Target& target, const kb::TargetId& object) {
  return runs_on(object, {.id = {target.arch}});
}

std::string what_it_holds(const Contents& contents) {
  if (!contents.targets.empty()) return kb::join(contents.targets, ", ", &kb::Target::str);
  std::set<kb::TargetId> ids;
  for (const Object& object : contents.objects) ids.insert(object.target);
  return ids.empty() ? "nothing" : kb::join(ids, ", ", &kb::TargetId::str);
}

// A CU count means nothing for an arch that has objects and no tables.
kb::Target target_to_keep(const Contents& contents, const kb::Gpu& gpu, const std::string& place) {
  kb::Target target = gpu.target();
  if (std::ranges::count(contents.targets, target.arch, &kb::Target::arch) == 0) {
    const std::string arch = kb::best_arch(contents.targets, gpu.id);
    if (!arch.empty()) target.arch = arch;
  }
  bool is_held = false;
  if (std::ranges::count(contents.targets, target.arch, &kb::Target::arch) != 0) {
    if (target.cu_count == 0) target.cu_count = kb::default_cu_count(target.arch);
    is_held = contents.targets.contains(target);
  } else {
    is_held = std::ranges::any_of(
        contents.objects, [&](const Object& object) { return runs_on(object.target, gpu); });
  }
  if (is_held) return target;
  throw kb::Error(place,
                  fmt::format("cannot prune to {}: the bundle was made for {}",
                              kb::Gpu{gpu.id, target.cu_count}.str(), what_it_holds(contents)));
}

// A feature in the selection may rule out every build of an object that the target's rows use.
void require_code(const Contents& contents, const ObjectUsers& users, const Selection& selection,
                  const kb::Target& target, const std::string& place) {
  std::set<std::string_view> admitted;
  for (const Object& object : contents.objects) {
    if (can_run(target, object.target) && selection.admits(object.target)) {
      admitted.insert(object.name);
    }
  }
  for (const Object& object : contents.objects) {
    if (!can_run(target, object.target) || admitted.contains(object.name)) continue;
    if (!users.is_used_by(target, object.name)) continue;
    throw kb::Error(place, fmt::format("cannot prune: the rows of {} need {}, which is for {}",
                                       target.str(), kb::quote(object.name), object.target.str()));
  }
}

}  // namespace

ObjectUsers::ObjectUsers(const Contents& contents) {
  for (const Object& object : contents.objects) add_object(object.name, object.target);
  const auto add = [&](const kb::Target& target, const Kernel& kernel) {
    for (const std::string& object : kernel.objects()) {
      if (!users_[object].insert(target).second) continue;
      for (const kb::Variant& variant : contents.variants) {
        if (variant.arch == target.arch) users_[variant.name_for(object)].insert(target);
      }
    }
  };
  for (const auto& [name, op] : contents.ops) {
    for (const auto& [target, table] : op.tables) {
      if (table.default_kernel) add(target, *table.default_kernel);
      for (const Row& row : table.rows) {
        for (const Kernel& kernel : row.choice->kernels) add(target, kernel);
      }
    }
  }
}

void ObjectUsers::add_object(const std::string& name, const kb::TargetId& id) {
  if (kb::is_cuda(id.arch)) cubins_.emplace(id.arch, name);
}

bool ObjectUsers::is_used_by(const kb::Target& target, const std::string& name) const {
  const auto users = users_.find(name);
  return users != users_.end() && users->second.contains(target);
}

bool ObjectUsers::needs(const kb::Target& target, const std::string& name, const kb::TargetId& id,
                        bool is_listed) const {
  if (!can_run(target, id)) return false;
  // sm_86 can run sm_80's object, but has no use for it beside its own.
  if (id.arch != target.arch && cubins_.contains({target.arch, name})) return false;
  const auto users = users_.find(name);
  return is_listed || users == users_.end() || users->second.contains(target) ||
         std::ranges::none_of(users->second, [&](const auto& user) { return can_run(user, id); });
}

void prune(Contents& contents, const Selection& selection, const std::string& place) {
  if (selection.gpus.empty()) return;
  std::set<kb::Target> kept;
  for (const kb::Gpu& gpu : selection.gpus) kept.insert(target_to_keep(contents, gpu, place));

  const ObjectUsers users(contents);
  for (const kb::Target& target : kept) require_code(contents, users, selection, target, place);
  std::erase_if(contents.objects, [&](const Object& object) {
    return !selection.admits(object.target) ||
           std::ranges::none_of(kept, [&](const kb::Target& target) {
             return users.needs(target, object.name, object.target, object.is_listed);
           });
  });
  if (std::ranges::all_of(kept, kb::is_cuda, &kb::Target::arch))
    std::erase_if(contents.provenance, [](const auto& entry) { return entry.first == "hip"; });
  std::erase_if(contents.targets, [&](const kb::Target& target) { return !kept.contains(target); });
  std::erase_if(contents.variants, [&](const kb::Variant& variant) {
    return std::ranges::count(kept, variant.arch, &kb::Target::arch) == 0;
  });
  for (auto& [name, op] : contents.ops) {
    std::erase_if(op.tables, [&](const auto& table) { return !kept.contains(table.first); });
  }
}

}  // namespace bundler
