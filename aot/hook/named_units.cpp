#include "aot/hook/named_units.h"

#include "aot/cache/includes.h"
#include "aot/plan/resolve.h"
#include "support/host/files.h"

namespace aot {
namespace {

std::string as_glob(std::string_view path) {
  std::string glob;
  for (const char c : path) {
    glob += kb::mentions("*?[\\", {&c, 1}) ? (c == '\\' ? "[\\\\]" : std::string{'[', c, ']'})
                                           : std::string(1, c);
  }
  return glob;
}

class OpUnits {
 public:
  OpUnits(const Project& project, const OpRows& op, cc::UnitRules& rules)
      : op_(op), rules_(rules), root_(as_glob(kb::real_path(project.path_of(".")))) {
    if (op.spec.keep_named_in.empty()) return;
    std::set<std::string, std::less<>> names;
    for (const tuning::Choice& choice : op.tables.choices)
      names.insert(choice.kernels.begin(), choice.kernels.end());
    kb::FileFinder files(project.root);
    for (const std::string& glob : op.spec.keep_named_in) {
      for (const std::string& file : files.find(glob))
        take_used_names(kb::read_file(project.path_of(file)).value_or(""), names, in_sources_);
    }
  }

  // With no row, for the op's default kernel.
  void add(const tuning::Row* row, const kb::Target& target, const std::string& arch) {
    const tuning::Tables& tables = op_.tables;
    KernelRequest request = {op_.spec, tables.schema, target};
    std::vector<std::string> names = {op_.spec.default_kernel};
    if (row != nullptr) {
      request.key = tables.keys[row->key];
      request.config = tables.choices[row->choice].config;
      names = op_.spec.names_kernels() ? std::vector{name_kernel(request)}
                                       : tables.choices[row->choice].kernels;
    }
    for (const std::string& name : names) {
      for (const std::string& glob : unit_globs(request, name))
        add_glob(glob, is_kept(name) ? "" : arch);
    }
  }

 private:
  bool is_kept(const std::string& name) const {
    const auto fits = [&](const std::string& glob) { return kb::glob_matches(glob, name); };
    return name == op_.spec.default_kernel || in_sources_.contains(name) ||
           std::ranges::any_of(op_.spec.keep, fits);
  }

  // "a/**/b" is "a/b", or else "a/*/b" with a * that takes slashes too.
  void add_glob(const std::string& glob, const std::string& arch) {
    if (const size_t any = glob.find("**/"); any != std::string::npos && any != 0) {
      add_glob(std::string(glob).erase(any, 3), arch);
      add_glob(std::string(glob).erase(any, 1), arch);
    } else if (any == 0) {
      rules_.add(glob.substr(1), arch);
    } else {
      rules_.add(std::filesystem::path(kb::path_from(root_, glob)).lexically_normal(), arch);
    }
  }

  const OpRows& op_;
  cc::UnitRules& rules_;
  std::string root_;
  std::set<std::string> in_sources_;
};

bool has_units(const OpSpec& op) {
  return !op.unit_names.empty() ||
         std::ranges::count(op.providers, Provider::Kind::unit, &Provider::kind) != 0;
}

}  // namespace

NamedUnits name_units(const Project& project, const ProjectTables& tables,
                      const std::set<kb::Target>& targets) {
  NamedUnits named;
  for (const OpRows& op : tables.ops) {
    if (!has_units(op.spec)) continue;
    OpUnits units(project, op, named.rules);
    for (const tuning::Row& row : op.tables.rows) {
      if (!row.target.arch.empty()) units.add(&row, row.target, row.target.arch);
      for (const kb::Target& target : targets) {
        // A row for every arch keeps its unit whole, and a unit's name may hold a CU count.
        if (row.target.arch.empty() || (row.target.arch == target.arch && row.target.cu_count == 0))
          units.add(&row, target, row.target.arch);
      }
    }
    for (const kb::Target& target : targets) {
      if (!op.spec.default_kernel.empty()) units.add(nullptr, target, "");
    }
    if (op.spec.is_tuned && !op.tables.rows.empty() &&
        !op.tables.columns.contains(kb::to_lower(op.spec.rules.gfx_column))) {
      named.ops_without_arch.push_back(op.spec.name);
    }
  }
  return named;
}

}  // namespace aot
