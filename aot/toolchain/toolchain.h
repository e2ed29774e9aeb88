// Whatever turns a job into an object. The cache, the scheduler and the checks know no more of it
// than this.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "aot/cache/command_cache.h"
#include "aot/job/job.h"

namespace aot {

struct ToolchainOptions {
  std::optional<std::filesystem::path> compiler;  // for HIP
  std::optional<std::filesystem::path> nvcc;
  bool use_pch = true;  // precompile headers, and start the compiler's tools directly

  // Where a compiler that the user named belongs.
  std::optional<std::filesystem::path>& slot_for(const std::filesystem::path& program) {
    return program.filename().native().find("nvcc") != std::string::npos ? nvcc : compiler;
  }
};

// Compilers take __DATE__ from this.
constexpr const char* fixed_date = "SOURCE_DATE_EPOCH=0";

// Where one step runs.
struct JobContext {
  const kb::Runner& runner;
  const Arguments& launcher;
  std::string files;  // the start of a path, for the step's own files

  std::string object() const { return files + ".co"; }

  kb::ProcessResult launch(const Arguments& command, const Arguments& variables = {}) const {
    Arguments arguments = launcher;
    arguments.insert(arguments.end(), command.begin(), command.end());
    return runner.run(arguments, variables);
  }
};

struct JobOutput {
  kb::ProcessResult process;
  Reads reads;
  std::map<std::string, std::string> settings;
  std::optional<JobCode> code;  // checked already, where the job does not write one object
  bool used_pch = false;
  std::string warning;
};

// Work that several jobs have in common. If it fails, they do without it.
struct SharedStep {
  std::string name;
  std::vector<const Job*> jobs;  // those that wait for it
  std::function<kb::ProcessResult(const JobContext&)> run;
};

// key() and compile() are called from any thread, and an Error from them fails only their job.
class Toolchain {
 public:
  virtual ~Toolchain() = default;

  // The folder that holds the toolchain's own files, which may move with no recompile. May be
  // empty.
  virtual std::string home() const { return ""; }

  // For people: what it is, and what may surprise them about how it was chosen.
  virtual std::string description() const { return ""; }
  virtual std::string warning() const { return ""; }

  // Of the headers that the job is compiled with: "6.4". Empty if that is not known.
  virtual std::string hip_version(const Job& /*job*/) { return ""; }

  // Whether some other program stands in front of the compiler, and sees each command.
  virtual bool is_wrapped() const { return false; }

  // Why the job is to be left out, which is no failure. Empty if it is to run.
  virtual std::string reason_to_omit(const Job& /*job*/) { return ""; }

  virtual CommandKey key(const Job& job) = 0;

  // The ordinary command for the job, which a user can run in the project's root.
  virtual Arguments command(const Job& job, const std::string& object) const = 0;

  // The same, but it writes the code as text. Empty if the toolchain cannot.
  virtual Arguments listing_command(const Job& /*job*/, const std::string& /*output*/) const {
    return {};
  }

  // Called once, with the jobs that are about to be compiled.
  virtual std::vector<SharedStep> share_work(std::span<const Job* const> /*jobs*/) { return {}; }

  // Writes context.object(), with the same bytes as command() would.
  virtual JobOutput compile(const Job& job, const JobContext& context) = 0;

  // The same, with only the job's kept kernels. Nothing if there are no others, or it cannot.
  virtual std::optional<JobOutput> compile_kept_kernels(const Job& /*job*/,
                                                        const JobContext& /*context*/) {
    return std::nullopt;
  }

  // The job will not be compiled again.
  virtual void release(const Job& /*job*/) {}
};

// `project` has the root, which is absolute, and the generated folders.
std::unique_ptr<Toolchain> make_clang(const ToolchainOptions& options, const Anchors& project,
                                      const Store& store);
std::unique_ptr<Toolchain> make_nvcc(const ToolchainOptions& options, const Anchors& project,
                                     const Store& store);
std::unique_ptr<Toolchain> make_generator(const Anchors& project, const Store& store);
std::unique_ptr<Toolchain> make_warm_up(const Anchors& project, const Store& store);

}  // namespace aot
