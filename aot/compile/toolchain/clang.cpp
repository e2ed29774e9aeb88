// Compiles HIP. Each job has an ordinary command, which is all that a wrapper ever sees. With clang
// itself there are two shortcuts to the same bytes: precompiled headers, and starting the compiler
// proper and the linker without the driver.
#include <unistd.h>

#include <atomic>
#include <map>
#include <set>

#include "aot/compile/cache/named_files.h"
#include "aot/compile/files.h"
#include "aot/compile/toolchain/clang_steps.h"
#include "aot/compile/toolchain/headers.h"
#include "aot/compile/toolchain/hip_install.h"
#include "aot/compile/toolchain/instance.h"
#include "aot/compile/toolchain/llvm_ir.h"
#include "aot/compile/toolchain/own_kernel.h"
#include "aot/compile/toolchain/toolchain.h"
#include "bundler/atomic_file.h"

namespace aot {
namespace {

constexpr auto unsynced = bundler::AtomicFile::Durability::unsynced;

void append(Arguments& to, const Arguments& more) { to.insert(to.end(), more.begin(), more.end()); }

// The driver ignores -MD when it compiles for the device alone.
Arguments depfile_flags(const Site& site) {
  return {"-dependency-file", site.files + ".d", "-MT", "object", "-sys-header-deps"};
}

// Runs the next step, if all has gone well so far.
void go_on(ProcessResult& so_far, const Arguments& step, const Site& site) {
  if (!so_far.ok()) return;
  ProcessResult next = site.launch(step);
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
  Clang(const CompileOptions& options, const Anchors& project, const Store& store)
      : install_(HipInstall::find(options.compiler)),
        identity_(install_.identity(store)),
        shortcuts_(options.shortcuts && install_.is_clang),
        project_(project),
        root_(project.root),
        cache_(store.folder()),
        instance_(write_instance_source(cache_)) {}

  std::string description() const override { return install_.describe(); }
  bool is_wrapped() const override { return !install_.is_clang; }
  std::string warning() const override { return install_.rocm.warning; }

  std::string home() const override { return install_.home(); }

  JobKey key(const Job& job) override { return source_key("clang", job, project_, identity_); }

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
    if (!shortcuts_) return {};
    std::vector<SharedStep> steps;
    for (HeaderPlan& plan : plan_headers(jobs, root_)) {
      const auto header = std::make_shared<Header>();
      for (const Job* job : plan.jobs) headers_[job] = header;
      steps.push_back(
          {"precompile library headers for " + plan.arch, plan.jobs,
           [this, &made = *header](const Site& site) { return precompile(made, site); }});
      header->plan = std::move(plan);
    }
    return steps;
  }

  Product compile(const Job& job, const Site& site) override {
    const auto& recipe = std::get<SourceRecipe>(job.recipe);
    named_files(recipe);  // before the job, which may outlast one of them
    Header* const header = header_for(job);
    if (header != nullptr) {
      Product product = compile_with(*header, job, site);
      if (product.process.end != ProcessResult::End::failed) return product;
    }
    // Only the ordinary command may fail a job, since that is the one the user is shown.
    Product product = run_driver(command(job, site.object()), {}, recipe, site);
    if (header != nullptr && product.process.ok()) header->misleads = true;
    if (product.process.output.find("invalid target ID") != std::string::npos) {
      product.process.how += ": " + install_.compiler + " is older than " + job.arch +
                             ", so use a newer ROCm, or name a newer clang with --compiler";
    }
    return product;
  }

  std::optional<Product> compile_kept_kernels(const Job& job, const Site& site) override {
    named_files(std::get<SourceRecipe>(job.recipe));
    const Header* const header = header_for(job);
    std::optional<Product> product = compile_through_ir(job, header, site);
    if (header != nullptr && product && product->process.end == ProcessResult::End::failed) {
      product = compile_through_ir(job, nullptr, site);
    }
    return product;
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

  std::optional<Product> compile_through_ir(const Job& job, const Header* header,
                                            const Site& site) const {
    const TemporaryFolder folder(site.files + ".steps");
    Arguments asking = command(job, site.object());
    asking.insert(std::ranges::find(asking, "-c"), "-###");
    Product product{site.runner.run(asking, {"TMPDIR=" + folder.path()})};
    if (!product.process.ok()) return product;
    const Steps steps = parse_steps(product.process.output);

    Arguments flags = depfile_flags(site);
    append(flags, {probe_flag});
    if (header != nullptr) append(flags, {"-include-pch", header->path});
    const std::string ir = folder.path() + "/module.ll";
    Steps rest = steps.empty() ? Steps() : split_at_ir(steps.front(), flags, ir);
    if (rest.empty()) return std::nullopt;

    product = {site.launch(rest.front()), reads_of(steps, root_, scratch())};
    add_sources(std::get<SourceRecipe>(job.recipe), site, product.reads);
    if (header != nullptr) add_reads_of(*header, product);
    if (!product.process.ok()) return product;
    const std::string module = read_file(ir).value_or("");
    const auto kept = kernels_to_keep(job, kernels_in_ir(module), module);
    if (!kept) return std::nullopt;
    bundler::write_file(ir, internalize_all_but(module, *kept), unsynced);
    rest.insert(rest.end(), steps.begin() + 1, steps.end());
    for (const Arguments& step : std::span(rest).subspan(1)) go_on(product.process, step, site);
    return product;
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
    for (const auto& [name, folder] : project_.generated) {
      command.push_back(("-ffile-prefix-map=" + folder).append("=generated/").append(name));
    }
    append(command, install_.named_by(recipe.flags).flags(arch, recipe.flags));
    for (const std::string& folder : recipe.include_dirs) command.push_back("-I" + as_path(folder));
    return command;
  }

  // The driver and the compiler proper spell these alike.
  static Arguments own_flags(const SourceRecipe& recipe) {
    Arguments flags = define_flags(recipe);
    if (!recipe.instantiate.empty()) {
      append(flags, {instance_flag(recipe), "-include", as_path(recipe.source)});
    }
    return flags;
  }

  std::string main_file(const SourceRecipe& recipe) const {
    return recipe.instantiate.empty() ? as_path(recipe.source) : instance_;
  }

  Product run_driver(Arguments command, Arguments inner_flags, const SourceRecipe& recipe,
                     const Site& site, Steps* steps_run = nullptr) const {
    append(inner_flags, depfile_flags(site));
    // Wrappers find the output most easily where they are used to it, at the end.
    for (const std::string& flag : inner_flags) {
      command.insert(std::ranges::find(command, "-c"), {"-Xclang", flag});
    }
    const std::string log = site.files + ".log";
    Product product{site.launch(command, {"CC_PRINT_OPTIONS=1", "CC_PRINT_OPTIONS_FILE=" + log})};
    const Steps steps = parse_steps(read_file(log).value_or(""));
    if (steps_run != nullptr) *steps_run = steps;
    product.reads = reads_of(steps, root_, scratch());
    add_sources(recipe, site, product.reads);
    unlink(log.c_str());
    return product;
  }

  const Reads& named_files(const SourceRecipe& recipe) const {
    return named_files_.get(Fields(recipe.flags).bytes(), [&] {
      Arguments flags = install_.hidden_flags();
      append(flags, recipe.flags);
      return files_named_by_flags(flags, root_, install_.config_folders());
    });
  }

  void add_sources(const SourceRecipe& recipe, const Site& site, Reads& reads) const {
    const std::string depfile = site.files + ".d";
    Reads more{.files = parse_depfile(read_file(depfile).value_or("")),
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

  Product compile_with(const Header& header, const Job& job, const Site& site) const {
    const auto& recipe = std::get<SourceRecipe>(job.recipe);
    Arguments flags = {"-include-pch", header.path};
    Product product;
    if (header.steps.empty()) {
      product = run_driver(command(job, site.object()), flags, recipe, site);
    } else {
      append(flags, own_flags(recipe));
      append(flags, depfile_flags(site));
      const std::string unlinked = site.files + ".o";
      const Steps steps = retarget(header.steps, flags, main_file(recipe), unlinked, site.object());
      product.process = site.launch(steps[0]);
      go_on(product.process, steps[1], site);
      unlink(unlinked.c_str());
      add_sources(recipe, site, product.reads);
    }
    add_reads_of(header, product);
    return product;
  }

  void add_reads_of(const Header& header, Product& product) const {
    // A header gives its files absolute paths, which must not stop the project from moving.
    std::erase_if(product.reads.files,
                  [&](const std::string& file) { return header.files.contains(full_path(file)); });
    product.reads.add(header.reads);
    product.used_pch = true;
  }

  std::string full_path(const std::string& file) const {
    return std::filesystem::path(path_from(root_, file)).lexically_normal();
  }

  ProcessResult precompile(Header& header, const Site& site) const {
    const HeaderPlan& plan = header.plan;
    bundler::write_file(site.files + ".h", plan.text, unsynced);
    Arguments command = common_command(plan.arch, plan.recipe);
    append(command, define_flags(plan.recipe));
    // Doing the C++ library's instantiations once halves a small job.
    append(command, {"-fpch-instantiate-templates", "-fsyntax-only", site.files + ".h"});
    const Arguments inner_flags = {"-emit-pch", "-o", site.files + ".pch", "-fno-pch-timestamp"};

    Steps steps;
    Product product = run_driver(command, inner_flags, plan.recipe, site, &steps);
    if (!product.process.ok() || !is_safe_header(product.reads, steps)) {
      unlink((site.files + ".pch").c_str());
      return product.process;
    }
    header.path = site.files + ".pch";
    header.reads = std::move(product.reads);
    for (const std::string& file : header.reads.files) header.files.insert(full_path(file));
    header.sensitive_to = names_used(plan.other_defines, header.reads.files);
    header.steps = find_steps(plan, site);
    header.reads.add(reads_of(header.steps, root_, scratch()));
    return product.process;
  }

  // By what the compiler did, since a variable or a configuration file can add any flag.
  bool is_safe_header(const Reads& reads, const Steps& steps) const {
    const auto is_debug = [](const std::string& flag) { return flag.starts_with("-debug-info"); };
    if (!reads.complete || steps.size() != 1 || std::ranges::any_of(steps[0], is_debug)) {
      return false;
    }
    Arguments folders = system_folders(steps[0]);
    if (!install_.rocm.root.empty()) folders.push_back(install_.rocm.root + "/include/hip");
    for (std::string& folder : folders) folder = real_path(folder);
    std::erase(folders, "");
    return std::ranges::all_of(reads.files, [&](const std::string& file) {
      const std::string path = real_path(path_from(root_, file));
      return std::ranges::any_of(
          folders, [&](const std::string& folder) { return path.starts_with(folder + "/"); });
    });
  }

  std::set<std::string> names_used(const Arguments& names, const Arguments& files) const {
    std::set<std::string, std::less<>> unseen(names.begin(), names.end());
    std::set<std::string> used;
    for (const std::string& file : files) {
      if (unseen.empty()) break;
      take_used_names(read_file(path_from(root_, file)).value_or(""), unseen, used);
    }
    return used;
  }

  // A launcher is given whole commands, since each one may cost it an allocation.
  Steps find_steps(const HeaderPlan& plan, const Site& site) const {
    if (!site.launcher.empty()) return {};
    Arguments command = common_command(plan.arch, plan.recipe);
    append(command, {"-###", "-c", instance_, "-o", site.object()});
    const ProcessResult listing = site.runner.run(command, {"TMPDIR=" + cache_ + "/tmp"});
    Steps steps = parse_steps(listing.output);
    return listing.ok() && is_compile_and_link(steps, install_.compiler) ? steps : Steps();
  }

  HipInstall install_;
  Id identity_;
  bool shortcuts_;
  Anchors project_;
  std::string root_;
  std::string cache_;
  std::string instance_;
  std::map<const Job*, std::shared_ptr<Header>> headers_;
  mutable Memo<Reads> named_files_;
};

}  // namespace

std::unique_ptr<Toolchain> make_clang(const CompileOptions& options, const Anchors& project,
                                      const Store& store) {
  return std::make_unique<Clang>(options, project, store);
}

}  // namespace aot
