#include "aot/build/assemble.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "aot/job/check.h"
#include "aot/messages.h"
#include "loader/format/model/table.h"
#include "support/host/parallel.h"

namespace aot {
namespace {

using Symbols = std::map<Plan::ObjectId, std::string>;

// A unit's kernel is the one that `symbol` names, or its only one, or the one with the row's name.
// Throws if there is none at all, or `symbol` does not name exactly one.
void choose_in_unit(bundler::Kernel& unit, const std::vector<const JobResult*>& files) {
  std::vector<std::string> all;
  for (const JobResult* file : files)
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

bool complete_unit(bundler::Kernel& unit, const std::string& arch, const Plan& plan,
                   std::span<const JobResult> results, bool keep_going) {
  std::vector<const JobResult*> files;
  for (const std::string& object : unit.unit_objects) {
    if (!files.emplace_back(&results[*plan.objects.at({arch, object}).job])->object.read)
      return false;
  }
  try {
    choose_in_unit(unit, files);
    return true;
  } catch (const kb::Error& error) {
    const std::string& place = plan.jobs[files.front() - results.data()].place;
    const std::string text = "the unit " + kb::quote(unit.name) + ": " + error.what();
    if (!keep_going) throw kb::Error(place, text);
    print_warning(place, text);
    return false;
  }
}

size_t complete_tables(Plan& plan, std::span<const JobResult> results, const Symbols& symbols,
                       bool keep_going) {
  size_t left_out = 0;
  for (auto& [name, op] : plan.contents.ops) {
    for (auto& [target, table] : op.tables) {
      const auto complete = [&, &arch = target.arch](bundler::Kernel& kernel) {
        if (!kernel.unit_objects.empty())
          return complete_unit(kernel, arch, plan, results, keep_going);
        if (kernel.object.empty() || !kernel.symbol.empty()) return true;
        const auto symbol = symbols.find({arch, kernel.object});
        if (symbol == symbols.end()) return false;
        kernel.symbol = symbol->second;
        const JobResult& result = results[*plan.objects.at(symbol->first).job];
        kernel.settings.insert(result.settings.begin(), result.settings.end());
        return true;
      };
      if (table.default_kernel && !complete(*table.default_kernel)) table.default_kernel.reset();
      using SharedChoice = std::shared_ptr<const bundler::Choice>;
      std::unordered_map<SharedChoice, SharedChoice> completed;
      for (bundler::Row& row : table.rows) {
        const auto [entry, is_new] = completed.try_emplace(row.choice);
        if (is_new) {
          const auto choice = std::make_shared<bundler::Choice>(*row.choice);
          if (std::ranges::all_of(choice->kernels, complete)) entry->second = choice;
        }
        row.choice = entry->second;
      }
      left_out += std::erase_if(table.rows, [](const bundler::Row& row) { return !row.choice; });
    }
  }
  return left_out;
}

void add_prebuilt(Plan& plan, unsigned threads) {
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
      plan.contents.objects.push_back(std::move(object));
    }
  }
}

}  // namespace

size_t assemble(Plan& plan, std::span<const JobResult> results, bool keep_going, unsigned threads) {
  Symbols symbols;
  for (const auto& [id, object] : plan.objects) {
    if (!object.job || !results[*object.job].object.read) continue;
    const JobResult& result = results[*object.job];
    try {
      symbols.emplace(
          id, object.other_use ? choose_symbol(*object.other_use, result.symbols) : result.symbol);
      plan.contents.objects.push_back({id.second, result.target, result.object});
    } catch (const kb::Error& error) {
      const std::string& place =
          (object.other_use ? *object.other_use : plan.jobs[*object.job]).place;
      if (!keep_going) throw kb::Error(place, error.what());
      print_warning(place, error.what());
    }
  }
  add_prebuilt(plan, threads);
  return complete_tables(plan, results, symbols, keep_going);
}

}  // namespace aot
