#include "aot/plan/resolve.h"

#include <algorithm>

#include <fmt/core.h>
#include <llvm/Support/FormatVariadic.h>
#include <llvm/Support/JSON.h>
#include <re2/re2.h>

#include "support/checksum.h"
#include "support/host/glob.h"
#include "support/host/identifier.h"
#include "support/text.h"

namespace aot {
namespace {

using Values = std::map<std::string, std::string>;

// Key columns come first.
std::optional<size_t> find_column(const kb::Schema& schema, std::string_view name) {
  size_t position = 0;
  for (const kb::KeyColumn& column : schema.key) {
    if (kb::equal_ignoring_case(column.name, name)) return position;
    ++position;
  }
  for (const std::string& column : schema.config) {
    if (kb::equal_ignoring_case(column, name)) return position;
    ++position;
  }
  return std::nullopt;
}

std::string cell_of(const KernelRequest& request, const std::string& name) {
  const size_t column = find_column(request.schema, name).value();
  if (column < request.key.size())
    return show_cell(request.schema.key[column], request.key[column]);
  if (column - request.key.size() < request.config.size())
    return request.config[column - request.key.size()];
  throw kb::Error(fmt::format("the default kernel has no row to take {{{}}} from", name));
}

// The target and the cells that are not blank, all as text.
std::string row_as_json(const KernelRequest& request) {
  llvm::json::Object row{{"gfx", request.target.arch},
                         {"cu_num", std::to_string(request.target.cu_count)}};
  for (size_t i = 0; i < request.key.size(); ++i) {
    if (!std::holds_alternative<std::monostate>(request.key[i]))
      row[request.schema.key[i].name] = show_cell(request.schema.key[i], request.key[i]);
  }
  for (size_t i = 0; i < request.config.size(); ++i) {
    if (!request.config[i].empty()) row[request.schema.config[i]] = request.config[i];
  }
  return llvm::formatv("{0}", llvm::json::Value(std::move(row)));
}

bool is_boolean(const OpSpec& op, const std::string& column) {
  return std::ranges::any_of(op.rules.types, [&](const auto& entry) {
    return entry.second == kb::ColumnType::capital_boolean &&
           kb::equal_ignoring_case(entry.first, column);
  });
}

std::optional<Values> groups_of(const Provider& provider, const std::string& name) {
  if (!provider.match) return Values();
  std::vector<re2::StringPiece> groups(provider.match->NumberOfCapturingGroups() + 1);
  if (!provider.match->Match(name, 0, name.size(), RE2::ANCHOR_BOTH, groups.data(),
                             static_cast<int>(groups.size()))) {
    return std::nullopt;
  }
  Values values;
  for (const auto& [group, number] : provider.match->NamedCapturingGroups()) {
    values[group] = std::string(groups[number]);
  }
  return values;
}

// One part of a path, whatever the text: other bytes are written as in a URL.
std::string escaped(std::string_view text) {
  std::string part;
  for (const char c : text) {
    const bool is_plain = kb::has_only_alphanumerics_and(part.empty() ? "_+-" : "_+-.", {&c, 1});
    part += is_plain ? std::string(1, c) : fmt::format("%{:02X}", static_cast<unsigned char>(c));
  }
  return part;
}

std::string shortened(const std::string& name) {
  constexpr size_t longest = 240;  // file systems take 255
  if (name.size() <= longest) return name;
  return fmt::format("{}~{:016x}", name.substr(0, longest - 17), kb::checksum(name));
}

// "gemm/gemm_64x64", or "gemm/gemm_64x64@M=16,cu_num=304" for a job that depends on more.
std::string object_name(const std::string& op, const std::string& kernel, const Values& more) {
  std::string name = escaped(kernel) + (more.empty() ? "" : "@");
  name += kb::join(more, ",",
                   [](const auto& entry) { return entry.first + "=" + escaped(entry.second); });
  return op + "/" + shortened(name);
}

// A provider's patterns, for one row.
struct Filler {
  const Pattern::Values& values;
  const Pattern::Maps& maps;

  std::string operator()(const Pattern& pattern) const { return pattern.fill(values, maps); }
  std::vector<std::string> operator()(const std::vector<Pattern>& patterns) const {
    std::vector<std::string> texts;
    texts.reserve(patterns.size());
    for (const Pattern& pattern : patterns) texts.push_back((*this)(pattern));
    return texts;
  }
  Values operator()(const std::map<std::string, Pattern>& patterns) const {
    Values texts;
    for (const auto& [name, pattern] : patterns) texts[name] = (*this)(pattern);
    return texts;
  }
};

Recipe recipe_of(const Manifest& manifest, const Provider& provider, const std::string& arch,
                 const Filler& text, const Filler& code) {
  if (provider.kind == Provider::Kind::command) {
    return CommandRecipe{text(provider.command), text(provider.inputs)};
  }
  if (provider.kind == Provider::Kind::jit) {
    return CommandRecipe{text(provider.command), text(provider.inputs), true, 0, provider.needs};
  }
  SourceRecipe recipe = {.source = text(provider.path),
                         .instantiate = code(provider.instantiate),
                         .defines = code(provider.defines),
                         .flags = manifest.flags,
                         .include_dirs = text(provider.include_dirs)};
  std::ranges::copy(manifest.include_dirs, std::back_inserter(recipe.include_dirs));
  std::ranges::copy(kb::is_cuda(arch) ? manifest.cuda_flags : manifest.hip_flags,
                    std::back_inserter(recipe.flags));
  std::ranges::move(code(provider.flags), std::back_inserter(recipe.flags));
  return recipe;
}

// `job` has the glob for its source, and the objects' folder for its label.
std::vector<Job> unit_jobs(const Project& project, kb::FileFinder& files, const Job& job) {
  const std::string& glob = std::get<SourceRecipe>(job.recipe).source;
  const size_t fixed_folders = glob.rfind('/', glob.find_first_of("*?[")) + 1;
  std::vector<Job> jobs;
  for (const std::string& file : files.find(glob)) {
    Job& own = jobs.emplace_back(job);
    std::get<SourceRecipe>(own.recipe).source = file;
    own.is_unit = true;
    const std::string path = file.substr(fixed_folders) + ".co";
    for (const std::string_view part : kb::split(path, "/"))
      own.label += "/" + shortened(escaped(part));
  }
  if (jobs.empty()) throw kb::Error("no file matches the unit " + kb::quote(project.path_of(glob)));
  return jobs;
}

void ask_for_kernel(Job& job, const Provider& provider, const KernelRequest& request,
                    const std::string& name, const std::string& symbol) {
  job.kernel = symbol;
  const bool is_source = provider.kind == Provider::Kind::source;
  if (symbol.empty() && provider.instantiate.empty()) {
    // A source that is the same for every row can be the right one only if it has that kernel.
    const bool is_fixed = is_source && provider.defines.empty() && provider.flags.empty() &&
                          provider.include_dirs.empty() && provider.path.names().empty() &&
                          request.op.is_tuned;
    job.kernel = name;
    job.takes_only_kernel = !is_fixed;
  }
  if (is_source) job.kept_kernels = std::set{job.kernel};
}

// What it compiles is found by the JIT's own keys. So the row's kernel has no object, and the row
// serves the same CU counts as without it.
void add_warm_up(ResolvedKernel& resolved, Job job, const KernelRequest& request) {
  if (std::exchange(resolved.uses_count, false))
    std::get<CommandRecipe>(job.recipe).cu_count = request.target.cu_count;
  resolved.jobs.push_back(std::move(job));
}

ResolvedKernel resolve_with(const Project& project, kb::FileFinder& files,
                            const KernelRequest& request, const std::string& name,
                            const Provider& provider, const Values& groups) {
  ResolvedKernel resolved = {.kernel = {name}};
  Values beyond_name;  // what was used so far that the name and the arch do not settle
  const Pattern::Values values = [&](const std::string& placeholder) {
    if (const auto group = groups.find(placeholder); group != groups.end()) return group->second;
    if (placeholder == "kernel") return name;
    if (placeholder == "gfx") return request.target.arch;
    if (placeholder == "out" && provider.kind == Provider::Kind::command) {
      return std::string(1, CommandRecipe::output_mark);
    }
    if (placeholder == "cu_num") {
      resolved.uses_count = true;
      return beyond_name[placeholder] = std::to_string(request.target.cu_count);
    }
    resolved.uses_cells = true;
    if (placeholder == "row" && !find_column(request.schema, placeholder)) {
      resolved.uses_count = true;
      return row_as_json(request);
    }
    const bool is_in_name = request.op.kernel.empty()
                                ? !request.op.is_tuned
                                : std::ranges::count(request.op.kernel.names(), placeholder) != 0;
    return is_in_name ? cell_of(request, placeholder)
                      : beyond_name[placeholder] = cell_of(request, placeholder);
  };
  // C++ has no True, and the preprocessor would take it for 0.
  const Pattern::Values code = [&](const std::string& placeholder) {
    const bool is_truth = !groups.contains(placeholder) && is_boolean(request.op, placeholder);
    return is_truth ? kb::to_lower(values(placeholder)) : values(placeholder);
  };

  const Filler text = {values, provider.maps};
  const std::string symbol = text(provider.symbol);
  if (provider.kind == Provider::Kind::prebuilt) {
    resolved.glob = text(provider.path);
    resolved.kernel.symbol = symbol.empty() ? name : symbol;
  } else if (provider.compiles()) {
    Job job = {request.target.arch, recipe_of(project.manifest, provider, request.target.arch, text,
                                              {code, provider.maps})};
    job.label = object_name(request.op.name, name.empty() ? "warm-up" : name, beyond_name);
    if (provider.kind == Provider::Kind::jit) {
      add_warm_up(resolved, std::move(job), request);
    } else if (provider.kind == Provider::Kind::unit) {
      resolved.jobs = unit_jobs(project, files, job);
      resolved.kernel.symbol = symbol;
      for (const Job& own : resolved.jobs) resolved.kernel.unit_objects.push_back(own.label);
    } else {
      ask_for_kernel(job, provider, request, name, symbol);
      resolved.jobs.push_back(std::move(job));
    }
    if (provider.kind != Provider::Kind::jit) resolved.kernel.object = resolved.jobs.front().label;
  }
  resolved.kernel.settings = text(provider.settings);
  resolved.settings_from = {text(provider.settings_tables), provider.settings_key};
  return resolved;
}

}  // namespace

std::string name_kernel(const KernelRequest& request) {
  std::string name = request.op.name;
  if (request.op.kernel.empty()) {
    for (const kb::KeyColumn& column : request.schema.key)
      name += "_" + cell_of(request, column.name);
  } else {
    name =
        request.op.kernel.fill([&](const std::string& column) { return cell_of(request, column); });
  }
  if (kb::trim(name).empty()) throw kb::Error("the op's `kernel` gives this row a blank name");
  if (std::ranges::any_of(name, kb::is_control)) {
    throw kb::Error(kb::quote(name) + " cannot name a kernel: it has a control character");
  }
  return name;
}

ResolvedKernel resolve_kernel(const Project& project, kb::FileFinder& files,
                              const KernelRequest& request, const std::string& name) {
  std::string restriction;
  for (const Provider& provider : request.op.providers) {
    const std::optional<Values> groups = groups_of(provider, name);
    if (!groups || (name.empty() && provider.kind != Provider::Kind::jit)) continue;
    if (provider.fits_arch(request.target.arch))
      return resolve_with(project, files, request, name, provider, *groups);
    restriction = " for " + request.target.arch;
  }
  if (name.empty()) return {};
  throw kb::Error(fmt::format("no provider of the op '{}' supplies the kernel {}{}",
                              request.op.name, kb::quote(name), restriction));
}

std::vector<std::string> unit_globs(const KernelRequest& request, const std::string& name) {
  std::vector<std::string> globs;
  const auto add = [&](const Pattern& pattern, const Values& groups, const Pattern::Maps& maps) {
    const Pattern::Values values = [&](const std::string& placeholder) {
      if (groups.contains(placeholder)) return groups.at(placeholder);
      if (placeholder == "kernel") return name;
      if (placeholder == "gfx") return request.target.arch;
      return placeholder == "cu_num" ? std::to_string(request.target.cu_count)
                                     : cell_of(request, placeholder);
    };
    try {
      globs.push_back(pattern.fill(values, maps));
    } catch (const kb::Error&) {  // NOLINT(bugprone-empty-catch): no file has such a name
    }
  };
  for (const Pattern& pattern : request.op.unit_names) add(pattern, {}, {});
  for (std::string& glob : globs) glob.insert(0, "**/");
  for (const Provider& provider : request.op.providers) {
    const std::optional<Values> groups = groups_of(provider, name);
    if (!groups || !provider.fits_arch(request.target.arch)) continue;
    if (provider.kind == Provider::Kind::unit) add(provider.path, *groups, provider.maps);
    break;
  }
  return globs;
}

void check_placeholders(const OpSpec& op, const kb::Schema& schema, kb::Diagnostics& diagnostics) {
  const auto check = [&](const Pattern& pattern, const Provider* provider) {
    for (const std::string& name : pattern.names()) {
      const bool is_built_in =
          provider && (name == "kernel" || name == "gfx" || name == "cu_num" ||
                       (name == "out" && provider->kind == Provider::Kind::command) ||
                       (name == "row" && provider->kind == Provider::Kind::jit));
      if (is_built_in || (provider && provider->has_group(name)) || find_column(schema, name))
        continue;
      diagnostics.error(
          pattern.place(),
          fmt::format("{{{}}} is not {}a column of the op '{}'", name,
                      provider ? "gfx, cu_num, kernel, a group of `match` or " : "", op.name));
    }
  };
  check(op.kernel, nullptr);
  for (const Provider& provider : op.providers) {
    for (const Pattern* pattern : provider.patterns()) check(*pattern, &provider);
  }
}

}  // namespace aot
