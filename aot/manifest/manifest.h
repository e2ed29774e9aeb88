// aot.toml as plain data. docs/manifest.md describes each key.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "aot/manifest/pattern.h"
#include "loader/format/model/objects.h"
#include "loader/format/model/schema.h"
#include "support/host/diagnostics.h"
#include "tuning/tables/tables.h"

namespace re2 {
class RE2;
}

namespace aot {

struct Provider {
  enum class Kind { source, unit, command, jit, prebuilt, external };

  Kind kind = Kind::external;
  std::shared_ptr<const re2::RE2> match;  // null fits every name
  std::vector<std::string> arches;        // globs; with none, it fits every arch
  Pattern::Maps maps;
  Pattern path;  // the source, or the glob of units or prebuilt objects
  Pattern instantiate;
  std::map<std::string, Pattern> defines;
  std::vector<Pattern> flags;
  std::vector<Pattern> include_dirs;
  std::vector<Pattern> command;  // or a warm-up's
  std::vector<Pattern> inputs;
  std::vector<std::string> needs;
  Pattern symbol;
  std::map<std::string, Pattern> settings;
  Pattern settings_tables;   // a glob of tables that have more of them
  std::string settings_key;  // the column that has the kernel's name

  bool compiles() const { return kind != Kind::prebuilt && kind != Kind::external; }
  bool fits_arch(const std::string& arch) const;
  std::vector<const Pattern*> patterns() const;
  bool has_group(const std::string& name) const;
};

struct Axis {
  kb::KeyColumn column;
  std::vector<kb::KeyCell> values;
};

// A column that a key of the manifest names, and that no table is required to have.
struct Mention {
  std::string place;
  std::string key;
  std::string column;

  auto operator<=>(const Mention&) const = default;
};

struct TuneSpec;

struct OpSpec {
  std::string name;
  std::string place;
  std::vector<Pattern> tables;  // globs; one that starts with '!' leaves files out by their name
  bool is_tuned = false;        // its rows come from tables, and not from the matrix
  bool is_optional = false;     // it may have no table
  std::vector<Axis> matrix;
  tuning::Rules rules;
  std::vector<Mention> mentions;
  std::vector<kb::Step> steps;
  Pattern kernel;  // names a row's kernel, where no column does
  std::string default_kernel;
  std::string default_kernel_place;
  std::vector<Provider> providers;
  std::shared_ptr<const TuneSpec> tune;  // null unless it says how to tune it

  // For a library's own build.
  std::vector<Pattern> unit_names;         // globs over the file names of a kernel's sources
  std::vector<std::string> keep;           // globs over the kernels that every arch needs
  std::vector<std::string> keep_named_in;  // globs of the sources that name more such kernels

  bool names_kernels() const { return !is_tuned || !kernel.empty(); }  // and no column does
};

// Globs over the names of ops and of listed objects.
struct Profile {
  std::vector<std::string> include = {"*"};
  std::vector<std::string> exclude;

  bool admits(const std::string& name) const;
};

// A command that writes files into a folder, before anything is planned.
struct GenerateStep {
  std::string name;
  std::string place;
  std::vector<Pattern> command;
  std::vector<std::string> inputs;  // globs
};

struct Manifest {
  std::string name;
  std::vector<std::string> flags;
  std::vector<std::string> hip_flags;  // these follow `flags`, for one make of GPU
  std::vector<std::string> cuda_flags;
  std::vector<std::string> include_dirs;
  std::map<std::string, Profile> profiles;
  std::vector<Pattern> objects;  // globs of files that are packed whether or not a row names them
  std::set<kb::Variant> variants;
  std::vector<GenerateStep> generate;
  std::vector<OpSpec> ops;
};

// Reports what is wrong with each op, and then throws. {generated.NAME} becomes that step's folder
// if `generated` has it, and otherwise stays as it is.
Manifest parse_manifest(std::string_view bytes, const std::string& name,
                        const std::filesystem::path& root_folder, kb::Diagnostics& diagnostics,
                        const std::map<std::string, std::string>& generated = {});

}  // namespace aot
