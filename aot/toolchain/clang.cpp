// Compiles HIP. Each job has an ordinary command, which is all that a wrapper ever sees. With clang
// itself there are two shortcuts to the same bytes: precompiled headers, and starting the compiler
// proper and the linker without the driver.
#include <unistd.h>

#include <atomic>
#include <map>
#include <set>

#include "aot/cache/depfile.h"
#include "aot/cache/named_files.h"
#include "aot/toolchain/clang_steps.h"
#include "aot/toolchain/headers.h"
#include "aot/toolchain/hip_install.h"
#include "aot/toolchain/instance.h"
#include "aot/toolchain/llvm_ir.h"
#include "aot/toolchain/own_kernel.h"
#include "aot/toolchain/toolchain.h"
#include "support/host/atomic_file.h"
#include "support/host/files.h"

namespace aot {
namespace {

constexpr auto unsynced = kb::AtomicFile::Durability::unsynced;

void append(Arguments& to, const Arguments& more) { to.insert(to.end(), more.begin(), more.end()); }

// The driver ignores -MD when it compiles for the device alone.
Arguments depfile_flags(const JobContext& context) {
  return {"-dependency-file", context.files + ".d", "-MT", "object", "-sys-header-deps"};
}

// Runs the next step, if all has gone well so far.
void go_on(kb::ProcessResult& so_far, const Arguments& step, const JobContext& context) {
  if (!so_far.ok()) return;
  kb::ProcessResult next = context.launch(step);
  next.output.insert(0, so_far.output);
  next.peak_memory = std::max(next.peak_memory, so_far.peak_memory);
  so_far = std::move(next);
}

// Its file goes when the last job that uses it has ended.
struct Header {
  ~Header() { unlink(path.c_str()); }

  // Whether a job with these defines would have seen the same declarations.
  bool suits(const SourceRecipe& recipe) const {
    return !path.empty() && !misleads &&
           std::ranges::none_of(sensitive_to, [&](const std::string& name) {
             return recipe.defines.contains(name);
           });
  }

  HeaderPlan plan;
  std::string path;                    // empty unless it was made
  std::atomic<bool> misleads = false;  // a job failed with it, and compiled without
  Reads reads;
  std::set<std::string> files;  // those of `reads`, by full path
  std::set<std::string> sensitive_to;
  Steps steps;  // to compile a job without the driver; may be empty
};

class Clang : public Toolchain {
 public:
  Clang(const ToolchainOptions& options, const Anchors& project, const Store& store)
      : install_(HipInstall::find(options.compiler)),
        identity_(install_.identity(store)),
        use_pch_(options.use_pch && install_.is_clang),
        project_(project),
        root_(project.root),
        cache_(store.folder()),
        instance_(write_instance_source(cache_)) {}

  std::string description() const override { return install_.describe(); }
  bool is_wrapped() const override { return !install_.is_clang; }
  std::string warning() const override { return install_.rocm.warning; }

  std::string home() const override { return install_.home(); }

  std::string hip_version(const Job& job) override {
    const std::string root = install_.named_by(std::get<SourceRecipe>(job.recipe).flags).rocm.root;
    const auto [entry, is_new] = hip_versions_.try_emplace(root);
    if (is_new)
      entry->second = Rocm{root.empty() ? "/usr" : kb::path_from(root_, root)}.hip_version();
    return entry->second;
  }

  CommandKey key(const Job& job) override { return source_key("clang", job, project_, identity_); }

  Arguments command(const Job& job, const std::string& object) const override {
    const auto& recipe = std::get<SourceRecipe>(job.recipe);
    Arguments command = common_command(job.arch, recipe);
    append(command, own_flags(recipe));
    append(command, {"-c", main_file(recipe), "-o", object});
    return command;
  }

  Arguments listing_command(const Job& job, const std::string& output) const override {
    Arguments arguments = command(job, output);
    arguments.insert(arguments.erase(std::ranges::find(arguments, "-c")),
                     {"-S", "-emit-llvm", "-O0"});
    return arguments;
  }

  std::vector<SharedStep> share_work(std::span<const Job* const> jobs) override {
    if (!use_pch_) return {};
    std::vector<SharedStep> steps;
    for (HeaderPlan& plan : plan_headers(jobs, root_)) {
      const auto header = std::make_shared<Header>();
      for (const Job* job : plan.jobs) headers_[job] = header;
      steps.push_back({"precompile library headers for " + plan.arch, plan.jobs,
                       [this, &made = *header](const JobContext& context) {
                         return precompile(made, context);
                       }});
      header->plan = std::move(plan);
    }
    return steps;
  }

  JobOutput compile(const Job& job, const JobContext& context) override {
    const auto& recipe = std::get<SourceRecipe>(job.recipe);
    named_files(recipe);  // before the job, which may outlast one of them
    Header* const header = header_for(job);
    if (header != nullptr) {
      JobOutput output = compile_with(*header, job, context);
      if (output.process.end != kb::ProcessResult::End::failed) return output;
    }
    // Only the ordinary command may fail a job, since that is the one the user is shown.
    JobOutput output = run_driver(command(job, context.object()), {}, recipe, context);
    if (header != nullptr && output.process.ok()) header->misleads = true;
    if (output.process.output.find("invalid target ID") != std::string::npos) {
      output.process.how += ": " + install_.compiler + " is older than " + job.arch +
                            ", so use a newer ROCm, or name a newer clang with --compiler";
    }
    return output;
  }

  std::optional<JobOutput> compile_kept_kernels(const Job& job,
                                                const JobContext& context) override {
    named_files(std::get<SourceRecipe>(job.recipe));
    const Header* const header = header_for(job);
    std::optional<JobOutput> output = compile_through_ir(job, header, context);
    if (header != nullptr && output && output->process.end == kb::ProcessResult::End::failed) {
      output = compile_through_ir(job, nullptr, context);
    }
    return output;
  }

  void release(const Job& job) override {
    if (const auto found = headers_.find(&job); found != headers_.end()) found->second.reset();
  }

 private:
  std::string scratch() const { return cache_ + "/tmp/"; }

  Header* header_for(const Job& job) const {
    const auto found = headers_.find(&job);
    const bool suits =
        found != headers_.end() && found->second->suits(std::get<SourceRecipe>(job.recipe));
    return suits ? found->second.get() : nullptr;
  }

  std::optional<JobOutput> compile_through_ir(const Job& job, const Header* header,
                                              const JobContext& context) const {
    const kb::TemporaryFolder folder(context.files + ".steps");
    Arguments asking = command(job, context.object());
    asking.insert(std::ranges::find(asking, "-c"), "-###");
    JobOutput output{context.runner.run(asking, {"TMPDIR=" + folder.path()})};
    if (!output.process.ok()) return output;
    const Steps steps = parse_steps(output.process.output);

    Arguments flags = depfile_flags(context);
    append(flags, {probe_flag});
    if (header != nullptr) append(flags, {"-include-pch", header->path});
    const std::string ir = folder.path() + "/module.ll";
    Steps rest = steps.empty() ? Steps() : split_at_ir(steps.front(), flags, ir);
    if (rest.empty()) return std::nullopt;

    output = {context.launch(rest.front()), reads_of(steps, root_, scratch())};
    add_sources(std::get<SourceRecipe>(job.recipe), context, output.reads);
    if (header != nullptr) add_reads_of(*header, output);
    if (!output.process.ok()) return output;
    const std::string module = kb::read_file(ir).value_or("");
    const auto kept = kernels_to_keep(job, kernels_in_ir(module), module);
    if (!kept) return std::nullopt;
    kb::write_file(ir, internalize_all_but(module, *kept), unsynced);
    rest.insert(rest.end(), steps.begin() + 1, steps.end());
    for (const Arguments& step : std::span(rest).subspan(1)) go_on(output.process, step, context);
    return output;
  }

  Arguments common_command(const std::string& arch, const SourceRecipe& recipe) const {
    // With no cuid and these maps, no path reaches the object.
    Arguments command = {install_.compiler,
                         "-x",
                         "hip",
                         "--offload-arch=" + arch,
                         "--offload-device-only",
                         "--no-gpu-bundle-output",
                         "-O3",
                         "-fuse-cuid=none",
                         "-fdebug-compilation-dir=.",
                         "-ffile-prefix-map=./=",
                         "-ffile-prefix-map=" + root_ + "/=",
                         "-ffile-prefix-map=" + cache_ + "=aiter-aot"};
    for (const auto& [name, folder] : project_.own) {
      command.push_back(("-ffile-prefix-map=" + folder).append("=generated/").append(name));
    }
    append(command, install_.named_by(recipe.flags).flags(arch, recipe.flags));
    for (const std::string& folder : recipe.include_dirs)
      command.push_back("-I" + kb::as_path(folder));
    return command;
  }

  // The driver and the compiler proper spell these alike.
  static Arguments own_flags(const SourceRecipe& recipe) {
    Arguments flags = define_flags(recipe);
    if (!recipe.instantiate.empty()) {
      append(flags, {instance_flag(recipe), "-include", kb::as_path(recipe.source)});
    }
    return flags;
  }

  std::string main_file(const SourceRecipe& recipe) const {
    return recipe.instantiate.empty() ? kb::as_path(recipe.source) : instance_;
  }

  JobOutput run_driver(Arguments command, Arguments inner_flags, const SourceRecipe& recipe,
                       const JobContext& context, Steps* steps_run = nullptr) const {
    append(inner_flags, depfile_flags(context));
    // Wrappers find the output most easily where they are used to it, at the end.
    for (const std::string& flag : inner_flags) {
      command.insert(std::ranges::find(command, "-c"), {"-Xclang", flag});
    }
    const std::string log = context.files + ".log";
    JobOutput output{
        context.launch(command, {"CC_PRINT_OPTIONS=1", "CC_PRINT_OPTIONS_FILE=" + log})};
    const Steps steps = parse_steps(kb::read_file(log).value_or(""));
    if (steps_run != nullptr) *steps_run = steps;
    output.reads = reads_of(steps, root_, scratch());
    add_sources(recipe, context, output.reads);
    unlink(log.c_str());
    return output;
  }

  const Reads& named_files(const SourceRecipe& recipe) const {
    return named_files_.get(Fields(recipe.flags).bytes(), [&] {
      Arguments flags = install_.hidden_flags();
      append(flags, recipe.flags);
      return files_named_by_flags(flags, root_, install_.config_folders());
    });
  }

  void add_sources(const SourceRecipe& recipe, const JobContext& context, Reads& reads) const {
    const std::string depfile = context.files + ".d";
    Reads more{.files = parse_depfile(kb::read_file(depfile).value_or("")),
               .search_path = recipe.include_dirs,
               .flags = recipe.flags};
    append(more.flags, define_flags(recipe));
    unlink(depfile.c_str());
    more.complete = !more.files.empty();
    std::erase_if(more.files, [&](const std::string& path) {
      return path == instance_ || path.starts_with(scratch());
    });
    if (!recipe.source.empty()) more.files.push_back(recipe.source);
    for (const std::string& flag : recipe.flags) {
      if (flag.starts_with("-I") && flag != "-I") more.search_path.push_back(flag.substr(2));
    }
    reads.add(more);
    reads.add(named_files(recipe));
  }

  JobOutput compile_with(const Header& header, const Job& job, const JobContext& context) const {
    const auto& recipe = std::get<SourceRecipe>(job.recipe);
    Arguments flags = {"-include-pch", header.path};
    JobOutput output;
    if (header.steps.empty()) {
      output = run_driver(command(job, context.object()), flags, recipe, context);
    } else {
      append(flags, own_flags(recipe));
      append(flags, depfile_flags(context));
      const std::string unlinked = context.files + ".o";
      const Steps steps =
          retarget(header.steps, flags, main_file(recipe), unlinked, context.object());
      output.process = context.launch(steps[0]);
      go_on(output.process, steps[1], context);
      unlink(unlinked.c_str());
      add_sources(recipe, context, output.reads);
    }
    add_reads_of(header, output);
    return output;
  }

  void add_reads_of(const Header& header, JobOutput& output) const {
    // A header gives its files absolute paths, which must not stop the project from moving.
    std::erase_if(output.reads.files,
                  [&](const std::string& file) { return header.files.contains(full_path(file)); });
    output.reads.add(header.reads);
    output.used_pch = true;
  }

  std::string full_path(const std::string& file) const {
    return std::filesystem::path(kb::path_from(root_, file)).lexically_normal();
  }

  kb::ProcessResult precompile(Header& header, const JobContext& context) const {
    const HeaderPlan& plan = header.plan;
    kb::write_file(context.files + ".h", plan.text, unsynced);
    Arguments command = common_command(plan.arch, plan.recipe);
    append(command, define_flags(plan.recipe));
    // Doing the C++ library's instantiations once halves a small job.
    append(command, {"-fpch-instantiate-templates", "-fsyntax-only", context.files + ".h"});
    const Arguments inner_flags = {"-emit-pch", "-o", context.files + ".pch", "-fno-pch-timestamp"};

    Steps steps;
    JobOutput output = run_driver(command, inner_flags, plan.recipe, context, &steps);
    if (!output.process.ok() || !is_safe_header(output.reads, steps)) {
      unlink((context.files + ".pch").c_str());
      return output.process;
    }
    header.path = context.files + ".pch";
    header.reads = std::move(output.reads);
    for (const std::string& file : header.reads.files) header.files.insert(full_path(file));
    header.sensitive_to = names_used(plan.other_defines, header.reads.files);
    header.steps = find_steps(plan, context);
    header.reads.add(reads_of(header.steps, root_, scratch()));
    return output.process;
  }

  // By what the compiler did, since a variable or a configuration file can add any flag.
  bool is_safe_header(const Reads& reads, const Steps& steps) const {
    const auto is_debug = [](const std::string& flag) { return flag.starts_with("-debug-info"); };
    if (!reads.complete || steps.size() != 1 || std::ranges::any_of(steps[0], is_debug)) {
      return false;
    }
    Arguments folders = system_folders(steps[0]);
    if (!install_.rocm.root.empty()) folders.push_back(install_.rocm.root + "/include/hip");
    for (std::string& folder : folders) folder = kb::real_path(folder);
    std::erase(folders, "");
    return std::ranges::all_of(reads.files, [&](const std::string& file) {
      // The file itself may be a link, as each of Debian 13's asm/*.h is.
      const std::string path =
          kb::real_path(std::string(kb::folder_of(kb::path_from(root_, file)))) + "/";
      return std::ranges::any_of(
          folders, [&](const std::string& folder) { return path.starts_with(folder + "/"); });
    });
  }

  std::set<std::string> names_used(const Arguments& names, const Arguments& files) const {
    std::set<std::string, std::less<>> unseen(names.begin(), names.end());
    std::set<std::string> used;
    for (const std::string& file : files) {
      if (unseen.empty()) break;
      take_used_names(kb::read_file(kb::path_from(root_, file)).value_or(""), unseen, used);
    }
    return used;
  }

  // A launcher is given whole commands, since each one may cost it an allocation.
  Steps find_steps(const HeaderPlan& plan, const JobContext& context) const {
    if (!context.launcher.empty()) return {};
    Arguments command = common_command(plan.arch, plan.recipe);
    append(command, {"-###", "-c", instance_, "-o", context.object()});
    const kb::ProcessResult listing = context.runner.run(command, {"TMPDIR=" + cache_ + "/tmp"});
    Steps steps = parse_steps(listing.output);
    return listing.ok() && is_compile_and_link(steps, install_.compiler) ? steps : Steps();
  }

  HipInstall install_;
  std::map<std::string, std::string> hip_versions_;  // by ROCm's folder
  Id identity_;
  bool use_pch_;
  Anchors project_;
  std::string root_;
  std::string cache_;
  std::string instance_;
  std::map<const Job*, std::shared_ptr<Header>> headers_;
  mutable kb::Memo<Reads> named_files_;
};

}  // namespace

std::unique_ptr<Toolchain> make_clang(const ToolchainOptions& options, const Anchors& project,
                                      const Store& store) {
  return std::make_unique<Clang>(options, project, store);
}

}  // namespace aot
