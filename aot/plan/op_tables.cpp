#include "aot/plan/op_tables.h"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "support/host/files.h"
#include "support/host/glob.h"
#include "support/host/transcript.h"
#include "support/host/usage_error.h"
#include "support/text.h"

namespace aot {
namespace {

namespace fs = std::filesystem;

constexpr const char* no_op_in_name =
    "the file's name holds no op's name, so write --overlay OP=FILE";

struct Globs {
  std::vector<std::pair<std::string, std::string>> wanted;  // each with its place
  std::vector<std::string> unwanted;

  explicit Globs(const OpSpec& op) {
    for (const Pattern& pattern : op.tables) {
      const std::string glob = pattern.fill([&](const std::string&) { return op.name; });
      if (glob.starts_with('!')) {
        unwanted.push_back(glob.substr(1));
      } else {
        wanted.emplace_back(glob, pattern.place());
      }
    }
  }

  bool leave_out(const fs::path& file) const {
    return std::ranges::any_of(
        unwanted, [&](const auto& glob) { return kb::glob_matches(glob, file.filename()); });
  }
};

// Of the ops whose name is in the file's, the longest, as in "my_a8w8_tuned_gemm.csv".
const OpSpec* op_of_file(const Project& project, const fs::path& file) {
  const OpSpec* best = nullptr;
  for (const OpSpec& op : project.manifest.ops) {
    const bool fits = op.is_tuned && file.filename().string().find(op.name) != std::string::npos;
    if (fits && (best == nullptr || op.name.size() > best->name.size())) best = &op;
  }
  return best;
}

bool has_extension(const fs::path& file, std::initializer_list<std::string_view> extensions) {
  return std::ranges::count(extensions, kb::to_lower(file.extension().native())) != 0;
}

// `op` is null where the files' names must tell.
void add_folder(const Project& project, const OpSpec* op, const fs::path& folder,
                std::vector<Overlay>& overlays, kb::Diagnostics& diagnostics) {
  bool has_table = false;
  for (const std::string& name : kb::find_files(folder, "**/*")) {
    const fs::path file = folder / name;
    const bool is_table = has_extension(file, {".csv", ".tsv"});
    has_table |= is_table;
    const auto leaves_out = [&](const OpSpec& other) {
      return Globs(other).leave_out(file) || Globs(other).leave_out(kb::to_lower(name));
    };
    if (std::ranges::any_of(project.manifest.ops, leaves_out)) continue;
    const OpSpec* const named = op_of_file(project, file);
    if (is_table && (op != nullptr || named != nullptr)) {
      overlays.push_back({(op != nullptr ? op : named)->name, file});
    } else if (file.extension() == ".csv") {
      throw kb::UsageError(file, no_op_in_name);
    } else if (is_table) {
      diagnostics.strict_warning(file, std::string("this is left out: ") + no_op_in_name);
    } else if (named != nullptr &&
               has_extension(file, {".txt", ".tab", ".xlsx", ".xls", ".ods", ".gz"})) {
      diagnostics.strict_warning(file,
                                 "this is left out: only a folder's .csv and .tsv files are read");
    }
  }
  if (!has_table) throw kb::Error(folder, "this folder holds no .csv file");
}

// Windows and macOS do not tell b.CSV from b.csv, so a file may have come by that name unseen.
void warn_of_other_case(const Project& project, const Globs& globs, const std::set<fs::path>& seen,
                        kb::Diagnostics& diagnostics) {
  for (const auto& [glob, place] : globs.wanted) {
    if (!glob.ends_with(".csv") || !kb::has_wildcards(glob)) continue;
    const std::string any_case = glob.substr(0, glob.size() - 3) + "[cC][sS][vV]";
    for (const std::string& match : kb::find_files(project.root, any_case)) {
      const fs::path path = project.path_of(match);
      if (globs.leave_out(path) || seen.contains(path.lexically_normal())) continue;
      diagnostics.strict_warning(
          path, fmt::format("this is left out, since {} at {} ends in lower case", kb::quote(glob),
                            place));
    }
  }
}

std::vector<tuning::TableFile> find_tables(const Project& project, const OpSpec& op,
                                           kb::Diagnostics& diagnostics) {
  const Globs globs(op);
  std::vector<tuning::TableFile> files;
  std::set<fs::path> seen;
  for (const auto& [glob, place] : globs.wanted) {
    const std::vector<std::string> matches = kb::find_files(project.root, glob);
    if (matches.empty() && !op.is_optional) {
      const std::string path = project.path_of(glob);
      if (kb::has_wildcards(glob)) {
        diagnostics.warning(place, "no file matches " + kb::quote(path));
      } else {
        diagnostics.error(place, "there is no table " + kb::quote(path));
      }
    }
    for (const std::string& match : matches) {
      const fs::path path = project.path_of(match);
      if (!globs.leave_out(path) && seen.insert(path.lexically_normal()).second) {
        files.push_back({path, path});
      }
    }
  }
  warn_of_other_case(project, globs, seen, diagnostics);
  return files;
}

tuning::Tables matrix_rows(const OpSpec& op) {
  const size_t colon = op.place.rfind(':');
  const uint32_t line = kb::parse_integer<uint32_t>(op.place.substr(colon + 1)).value();
  tuning::Tables tables = {
      .files = {{.name = op.place.substr(0, colon)}}, .keys = {{}}, .choices = {{}}};
  for (const Axis& axis : op.matrix) {
    tables.schema.key.push_back(axis.column);
    std::vector<std::vector<kb::KeyCell>> longer;
    for (const auto& key : tables.keys) {
      for (const kb::KeyCell& value : axis.values) longer.emplace_back(key).push_back(value);
    }
    tables.keys = std::move(longer);
  }
  for (uint32_t key = 0; key < tables.keys.size(); ++key)
    tables.rows.push_back({.key = key, .line = line});
  return tables;
}

}  // namespace

std::vector<Overlay> find_overlays(const Project& project, std::span<const std::string> arguments,
                                   kb::Diagnostics& diagnostics) {
  const std::vector<OpSpec>& ops = project.manifest.ops;
  std::vector<Overlay> overlays;
  for (const std::string& argument : arguments) {
    const size_t equals = kb::path_exists(argument) ? std::string::npos : argument.find('=');
    const std::string name = equals != std::string::npos ? argument.substr(0, equals) : "";
    const auto named = std::ranges::find(ops, name, &OpSpec::name);
    if (!name.empty() && (named == ops.end() || !named->is_tuned)) {
      throw kb::UsageError("--overlay", "there is no tuned op " + kb::quote(name));
    }
    const fs::path path = argument.substr(equals + 1);
    const OpSpec* op = name.empty() ? nullptr : &*named;
    if (kb::is_folder(path)) {
      add_folder(project, op, path, overlays, diagnostics);
      continue;
    }
    if (op == nullptr) op = op_of_file(project, path);
    if (op == nullptr) throw kb::UsageError(path, no_op_in_name);
    overlays.push_back({op->name, path});
  }
  return overlays;
}

tuning::Tables read_op_tables(const Project& project, const OpSpec& op,
                              std::span<const Overlay> overlays, const tuning::ReadOptions& options,
                              kb::Diagnostics& diagnostics) {
  tuning::Tables tables;
  if (op.is_tuned) {
    std::vector<tuning::TableFile> files = find_tables(project, op, diagnostics);
    for (const Overlay& overlay : overlays) {
      if (overlay.op == op.name) files.push_back({overlay.path, overlay.path, 1});
    }
    tables = tuning::read_tables(std::move(files), op.rules, options, diagnostics);
  } else {
    tables = matrix_rows(op);
  }
  tables.schema.steps = op.steps;
  return tables;
}

void check_mentions(const Manifest& manifest,
                    const std::map<const OpSpec*, const tuning::Tables*>& read,
                    kb::Diagnostics& diagnostics) {
  // Ops share the mentions of [every_op], and one table that has the column is enough.
  std::map<Mention, bool> may_exist;
  for (const OpSpec& op : manifest.ops) {
    const auto tables = read.find(&op);
    const bool is_unknown = tables == read.end() || tables->second->columns.empty();
    for (const Mention& mention : op.mentions) {
      const std::string column = kb::to_lower(mention.column);
      const auto is_default = [&](const auto& entry) {
        return kb::to_lower(entry.first) == column;
      };
      may_exist[mention] |= is_unknown || tables->second->columns.contains(column) ||
                            std::ranges::any_of(op.rules.defaults, is_default) ||
                            tuning::find_name(op.rules.optional_columns, column) != nullptr;
    }
  }
  for (const auto& [mention, exists] : may_exist) {
    if (exists) continue;
    diagnostics.strict_warning(
        mention.place, fmt::format("{} names the column {}, which no table has", mention.key,
                                   kb::quote(mention.column)));
  }
}

}  // namespace aot
