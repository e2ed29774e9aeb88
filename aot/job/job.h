// What the plan hands to the compile step, and what it gets back. Both are plain data.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "loader/gpu/target.h"
#include "support/host/blob.h"
#include "support/host/process.h"

namespace aot {

using kb::Arguments;
using kb::Seconds;

// One instantiation of a HIP or CUDA source. Paths are relative to the project's root, or absolute.
struct SourceRecipe {
  std::string source;
  std::string instantiate;  // "gemm<64, 64>"; empty where the source defines the kernel itself
  std::map<std::string, std::string> defines;
  std::vector<std::string> flags;
  std::vector<std::string> include_dirs;

  auto operator<=>(const SourceRecipe&) const = default;
};

// A generator that writes one code object, or a warm-up that makes a JIT compile. It runs in the
// project's root, never through a shell.
struct CommandRecipe {
  // Stands in `arguments` for the path that the generator must write. No cell can hold a NUL.
  static constexpr char output_mark = '\0';

  std::vector<std::string> arguments;
  std::vector<std::string> inputs;  // the files that its output depends on
  bool is_warm_up = false;
  uint32_t cu_count = 0;           // that a warm-up is told, if its command depends on it
  std::vector<std::string> needs;  // Python modules without which a warm-up is not run

  auto operator<=>(const CommandRecipe&) const = default;
};

using Recipe = std::variant<SourceRecipe, CommandRecipe>;

struct Job {
  std::string arch;
  Recipe recipe;
  // The kernel that the object must hold: a symbol, or the plain name of a C++ function. If it is
  // empty, the instantiated kernel is meant.
  std::string kernel;
  bool takes_only_kernel = false;  // an object with one kernel will do, whatever that is named
  bool is_unit = false;            // any kernels will do, and none is chosen

  // The `kernel` of each row that shares the job. Its object keeps only these; if unset, all.
  std::optional<std::set<std::string>> kept_kernels;

  std::string label;  // for people: "gemm/gemm_64x64"
  std::string place;  // of the first row that needs the job: "gemm_tuned.csv:12"
  std::string row;    // that row, for a failure's message: "M=16 N=512 K=7168"

  std::string title() const { return label + " for " + arch; }
  bool is_warm_up() const {
    const auto* const command = std::get_if<CommandRecipe>(&recipe);
    return command != nullptr && command->is_warm_up;
  }
};

struct CodeObject {
  kb::Blob data;
  kb::TargetId target;  // the arch, with any features that the object insists on
  std::string name;     // only a warm-up's are named, by their JIT
  bool is_member = false;
};

// What a job made, once it has passed its checks.
struct JobCode {
  std::vector<CodeObject> objects;
  std::vector<std::string> symbols;  // of all its kernels, in the order that choose_symbol() needs
  std::map<std::string, std::string> settings;  // launch settings that a generator handed back
};

struct JobResult {
  enum class Outcome { not_run, omitted, compiled, cached, failed };
  Outcome outcome = Outcome::not_run;
  JobCode code;
  std::string symbol;

  bool has_code() const { return !code.objects.empty(); }
};

}  // namespace aot
