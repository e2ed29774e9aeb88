#include "aot/build/assemble.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include <fmt/core.h>

#include "aot/job/check.h"
#include "bundler/edit/prune.h"
#include "loader/format/model/table.h"
#include "support/host/amounts.h"
#include "support/host/parallel.h"

namespace aot {
namespace {

// A unit's kernel is the one that `symbol` names, or its only one, or the one with the row's name.
// Throws if there is none at all, or `symbol` does not name exactly one.
void choose_in_unit(bundler::Kernel& unit, const std::vector<const JobCode*>& files) {
  std::vector<std::string> all;
  for (const JobCode* file : files)
    all.insert(all.end(), file->symbols.begin(), file->symbols.end());
  if (all.empty()) throw kb::Error("its files hold no kernel");
  if (!unit.symbol.empty()) {
    unit.symbol = choose_symbol({.kernel = unit.symbol}, all);
  } else {
    const std::vector<std::string> named = all.size() == 1 ? all : kernels_named(unit.name, all);
    unit.symbol = named.size() == 1 ? named.front() : std::string(kb::several_kernels);
  }
  if (std::ranges::count(all, unit.symbol) > 1) {
    throw kb::Error("several of its files have the kernel " + kb::quote(unit.symbol));
  }
  for (size_t i = 0; i < files.size(); ++i) {
    if (std::ranges::count(files[i]->symbols, unit.symbol) != 0) unit.object = unit.unit_objects[i];
  }
}

struct Assembler {
  void refuse(const std::string& place, const std::string& text) const {
    if (!keep_going) throw kb::Error(place, text);
    diagnostics.warning(place, text);
  }

  void add_compiled(std::vector<bundler::Object>& objects) {
    std::map<size_t, SymbolIndex> indexes;  // of the jobs that rows share
    for (const auto& [id, planned] : plan.objects) {
      if (!planned.job || !results[*planned.job].has_code()) continue;
      const JobResult& result = results[*planned.job];
      try {
        symbols.emplace(id, planned.other_use
                                ? indexes.try_emplace(*planned.job, result.code.symbols)
                                      .first->second.choose(*planned.other_use)
                                : result.symbol);
        for (const CodeObject& object : result.code.objects)
          objects.push_back({id.second, object.target, object.data});
      } catch (const kb::Error& error) {
        refuse(planned.other_use->place, error.what());
      }
    }
  }

  size_t job_of(const std::string& arch, const std::string& object) const {
    return *plan.objects.at({arch, object}).job;
  }

  // Gives the kernel its symbol. False if its row must go.
  bool complete(bundler::Kernel& kernel, const std::string& arch) const {
    if (!kernel.unit_objects.empty()) return complete_unit(kernel, arch);
    if (kernel.object.empty() || !kernel.symbol.empty()) return true;
    const auto symbol = symbols.find({arch, kernel.object});
    if (symbol == symbols.end()) return false;
    kernel.symbol = symbol->second;
    const size_t job = job_of(arch, kernel.object);
    const auto& settings = results[job].code.settings;
    if (const auto fault = fault_in(settings)) diagnostics.warning(plan.jobs[job].place, *fault);
    kernel.settings.insert(settings.begin(), settings.end());
    return true;
  }

  bool complete_unit(bundler::Kernel& unit, const std::string& arch) const {
    std::vector<const JobCode*> files;
    for (const std::string& object : unit.unit_objects) {
      if (files.emplace_back(&results[job_of(arch, object)].code)->objects.empty()) return false;
    }
    try {
      choose_in_unit(unit, files);
      return true;
    } catch (const kb::Error& error) {
      refuse(plan.jobs[job_of(arch, unit.object)].place,
             "the unit " + kb::quote(unit.name) + ": " + error.what());
      return false;
    }
  }

  // Returns how many rows went.
  size_t complete(bundler::Table& table, const std::string& arch) const {
    if (table.default_kernel && !complete(*table.default_kernel, arch))
      table.default_kernel.reset();
    using SharedChoice = std::shared_ptr<const bundler::Choice>;
    std::unordered_map<SharedChoice, SharedChoice> completed;
    for (bundler::Row& row : table.rows) {
      const auto [entry, is_new] = completed.try_emplace(row.choice);
      if (is_new) {
        const auto choice = std::make_shared<bundler::Choice>(*row.choice);
        const auto is_whole = [&](bundler::Kernel& kernel) { return complete(kernel, arch); };
        if (std::ranges::all_of(choice->kernels, is_whole)) entry->second = choice;
      }
      row.choice = entry->second;
    }
    return std::erase_if(table.rows, [](const bundler::Row& row) { return !row.choice; });
  }

  const Plan& plan;
  std::span<const JobResult> results;
  bool keep_going;
  kb::Diagnostics& diagnostics;
  std::map<Plan::ObjectId, std::string> symbols;
};

void add_prebuilt(const Plan& plan, unsigned threads, std::vector<bundler::Object>& objects) {
  std::vector<const std::pair<const Plan::ObjectId, PlannedObject>*> planned;
  for (const auto& entry : plan.objects) {
    if (!entry.second.job) planned.push_back(&entry);
  }
  std::vector<std::vector<bundler::Object>> found(planned.size());
  kb::parallel_for(planned.size(), threads, [&](size_t i) {
    const auto& [id, object] = *planned[i];
    found[i] = read_prebuilt(object.file, id.second, id.first);
  });
  // Two arches may find one generic object.
  std::set<std::tuple<std::string, kb::TargetId, kb::Digest>> seen;
  for (size_t i = 0; i < found.size(); ++i) {
    for (bundler::Object& object : found[i]) {
      if (!seen.emplace(object.name, object.target, object.data.digest).second) continue;
      object.is_listed = planned[i]->second.is_listed;
      objects.push_back(std::move(object));
    }
  }
}

// Two warm-ups may compile one kernel, which then has one name.
void add_warmed_up(const Plan& plan, std::span<const JobResult> results,
                   std::vector<bundler::Object>& objects) {
  std::set<std::pair<std::string, kb::TargetId>> seen;
  for (size_t job = 0; job < plan.jobs.size(); ++job) {
    if (!plan.jobs[job].is_warm_up()) continue;
    for (const CodeObject& object : results[job].code.objects) {
      if (seen.emplace(object.name, object.target).second)
        objects.push_back({object.name, object.target, object.data, true, object.is_member});
    }
  }
}

// A build is meant to serve every xnack and sramecc setting, and an object may insist on one.
void warn_of_unserved_settings(const bundler::Contents& contents, kb::Diagnostics& diagnostics) {
  using enum kb::Feature;
  std::map<std::string, std::vector<kb::TargetId>> builds;
  for (const bundler::Object& object : contents.objects)
    builds[object.name].push_back(object.target);
  const bundler::ObjectUsers users(contents);
  for (const kb::Target& target : contents.targets) {
    std::map<std::string, std::vector<std::string>>
        lacking;  // objects, by the settings without code
    for (const auto& [name, ids] : builds) {
      if (!users.is_used_by(target, name)) continue;
      std::vector<kb::TargetId> unserved;
      for (const auto& [sramecc, xnack] : {std::pair(on, off), {on, on}, {off, off}, {off, on}}) {
        const kb::TargetId device = {target.arch, sramecc, xnack};
        const auto suits = [&](const kb::TargetId& id) {
          return kb::suitability(id, device).has_value();
        };
        if (std::ranges::none_of(ids, suits)) unserved.push_back(device);
      }
      // With none at all, it is another chip's.
      if (unserved.size() % 4 != 0)
        lacking[kb::join(unserved, " or ", &kb::TargetId::str)].push_back(name);
    }
    for (const auto& [settings, names] : lacking) {
      diagnostics.warning(
          "", fmt::format("a device that is {} has no code for {} that rows need, such as {}",
                          settings, kb::counted(names.size(), "object"), kb::quote(names.front())));
    }
  }
}

}  // namespace

Assembled assemble(const Plan& plan, std::span<const JobResult> results, bool keep_going,
                   unsigned threads, kb::Diagnostics& diagnostics) {
  Assembled assembled = {plan.contents};
  Assembler assembler = {plan, results, keep_going, diagnostics};
  assembler.add_compiled(assembled.contents.objects);
  add_warmed_up(plan, results, assembled.contents.objects);
  add_prebuilt(plan, threads, assembled.contents.objects);
  for (auto& [name, op] : assembled.contents.ops) {
    for (auto& [target, table] : op.tables)
      assembled.rows_left_out += assembler.complete(table, target.arch);
  }
  const auto insists = [](const bundler::Object& object) {
    return object.target != kb::TargetId{object.target.arch};
  };
  if (std::ranges::any_of(assembled.contents.objects, insists))
    warn_of_unserved_settings(assembled.contents, diagnostics);
  return assembled;
}

}  // namespace aot
