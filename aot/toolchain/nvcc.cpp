// Compiles a source as CUDA, into a cubin.
#include <unistd.h>

#include <re2/re2.h>

#include "aot/cache/depfile.h"
#include "aot/cache/named_files.h"
#include "aot/toolchain/cuda_install.h"
#include "aot/toolchain/instance.h"
#include "aot/toolchain/own_kernel.h"
#include "aot/toolchain/toolchain.h"
#include "support/error.h"
#include "support/host/files.h"

namespace aot {
namespace {

std::optional<std::string> locate_nvcc(const std::optional<std::filesystem::path>& asked) {
  const std::string here = std::filesystem::current_path();
  if (asked) {
    if (const auto program = kb::find_program(*asked, here)) return program;
    if (kb::is_program(*asked)) return kb::path_from(here, asked->native());
    throw kb::Error("--compiler", kb::quote(asked->native()) + " is not a program");
  }
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const auto home = kb::environment(variable))
      return kb::find_program(*home + "/bin/nvcc", here);
  }
  const auto on_path = kb::find_program("nvcc", here);
  return on_path ? on_path : kb::find_program("/usr/local/cuda/bin/nvcc", here);
}

std::string find_nvcc(const ToolchainOptions& options) {
  const std::optional<std::string> nvcc = locate_nvcc(options.nvcc);
  if (!nvcc) {
    throw kb::Error(
        "found no nvcc, which sm_ targets need: install the CUDA toolkit, and set CUDA_HOME to it "
        "or put nvcc on the PATH");
  }
  // nvcc looks for its tools beside the path that it is run by, so a link to it does not work.
  const std::string real = kb::real_path(*nvcc);
  return kb::name_of(real) == "nvcc" ? real : *nvcc;
}

// nvcc takes a comma in these for the start of another value.
std::string with_escaped_commas(const std::string& flag) {
  return kb::join(kb::split(flag, ","), "\\,");
}

// nvcc starts its tools through a shell, and only puts double quotes around what it passes on.
void refuse_shell_text(const std::string& text, const char* unsafe) {
  if (const size_t at = text.find_first_of(unsafe); at != std::string::npos) {
    throw kb::Error("nvcc would let a shell read the " + kb::quote(text.substr(at, 1)) + " in " +
                    kb::quote(text));
  }
}

void check_path(const std::string& path) { refuse_shell_text(path, "$`\\\","); }

void check_macro(const std::string& text) { refuse_shell_text(text, "$`\\"); }

// Some flags, such as -Xcompiler's, reach the shell with no quotes at all.
void check_flag(const std::string& flag) {
  if (flag.starts_with("-D")) return check_macro(flag);
  refuse_shell_text(flag, "$`\\\"';&|<>\n");
}

class Nvcc : public Toolchain {
 public:
  Nvcc(const ToolchainOptions& options, const Anchors& project, const Store& store)
      : install_(find_nvcc(options)),
        project_(project),
        root_(project.root),
        cache_(store.folder()),
        instance_(write_instance_source(cache_)) {
    check_path(cache_);
    refuse_shell_text(root_, "$`\\\"");
    identity_ = install_.identity(store);
  }

  std::string home() const override { return install_.home; }
  std::string description() const override { return install_.nvcc; }

  CommandKey key(const Job& job) override {
    const auto& recipe = std::get<SourceRecipe>(job.recipe);
    CommandKey key = source_key("nvcc", job, project_, identity_);
    check_path(recipe.source);
    std::ranges::for_each(recipe.include_dirs, check_path);
    std::ranges::for_each(recipe.flags, check_flag);
    check_macro(recipe.instantiate);
    for (const auto& [name, value] : recipe.defines) check_macro(value);
    return key;
  }

  Arguments command(const Job& job, const std::string& object) const override {
    const auto& recipe = std::get<SourceRecipe>(job.recipe);
    Arguments command = {install_.nvcc, "-x", "cu", "-cubin", "-arch=" + job.arch};
    command.insert(command.end(), recipe.flags.begin(), recipe.flags.end());
    for (const std::string& folder : recipe.include_dirs)
      command.push_back("-I" + kb::as_path(folder));
    std::ranges::move(macro_flags(recipe), std::back_inserter(command));
    if (recipe.instantiate.empty()) {
      command.push_back(kb::as_path(recipe.source));
    } else {
      command.insert(command.end(), {"-include", kb::as_path(recipe.source), instance_});
    }
    command.insert(command.end(), {"-o", object});
    return command;
  }

  Arguments listing_command(const Job& job, const std::string& output) const override {
    Arguments arguments = command(job, output);
    *std::ranges::find(arguments, "-cubin") = "-ptx";
    return arguments;
  }

  JobOutput compile(const Job& job, const JobContext& context) override {
    return compile(job, {}, context);
  }

  std::optional<JobOutput> compile_kept_kernels(const Job& job,
                                                const JobContext& context) override {
    static const RE2 entry(R"(\.entry\s+([\w$]+))");
    const std::string listing = list_code(job, *this, context);
    Arguments kernels;
    re2::StringPiece rest(listing);
    for (std::string name; RE2::FindAndConsume(&rest, entry, &name);) kernels.push_back(name);
    const auto kept = kernels_to_keep(job, kernels, listing);
    if (!kept) return std::nullopt;
    const std::string entries = kb::join(*kept, ",");
    if (entries.find('$') != std::string::npos) return std::nullopt;  // a shell would read it
    return compile(job, {"--entries", entries}, context);
  }

 private:
  JobOutput compile(const Job& job, const Arguments& more_flags, const JobContext& context) const {
    const auto& recipe = std::get<SourceRecipe>(job.recipe);
    const std::string depfile = context.files + ".d";
    Arguments arguments = command(job, context.object());
    arguments.insert(arguments.end() - 2, {"-MD", "-MF", depfile, "-MT", "object"});
    arguments.insert(arguments.end() - 2, more_flags.begin(), more_flags.end());
    const Reads named = named_files(recipe);  // before the job, which may outlast one of them
    JobOutput output{context.launch(arguments), named};

    Reads reads = {.files = parse_depfile(kb::read_file(depfile).value_or("")),
                   .search_path = search_path(recipe),
                   .forced_includes = {"cuda_runtime.h"},
                   .flags = recipe.flags};
    std::ranges::move(define_flags(recipe), std::back_inserter(reads.flags));
    std::ranges::move(CudaInstall::hidden_flags(), std::back_inserter(reads.flags));
    unlink(depfile.c_str());
    reads.complete = !reads.files.empty();
    std::erase_if(reads.files, [&](const std::string& path) { return path == instance_; });
    reads.files.push_back(recipe.source);
    output.reads.add(reads);
    return output;
  }

  static Arguments macro_flags(const SourceRecipe& recipe) {
    Arguments flags = define_flags(recipe);
    if (!recipe.instantiate.empty()) flags.push_back(instance_flag(recipe));
    std::ranges::transform(flags, flags.begin(), with_escaped_commas);
    return flags;
  }

  Reads named_files(const SourceRecipe& recipe) const {
    Arguments flags = CudaInstall::hidden_flags();
    flags.insert(flags.end(), recipe.flags.begin(), recipe.flags.end());
    Reads reads = files_named_by_flags(flags, root_);
    // -ccbin may name a program on the PATH.
    for (const std::string& name : reads.missing) {
      if (const auto program = kb::find_program(name, root_))
        reads.opaque_files.push_back(*program);
    }
    return reads;
  }

  Arguments search_path(const SourceRecipe& recipe) const {
    Arguments folders = recipe.include_dirs;
    for (size_t i = 0; i < recipe.flags.size(); ++i) {
      const std::string& flag = recipe.flags[i];
      if ((flag == "-I" || flag == "-isystem") && i + 1 < recipe.flags.size()) {
        folders.push_back(recipe.flags[++i]);
      } else if (flag.starts_with("-I")) {
        folders.push_back(flag.substr(2));
      }
    }
    std::ranges::move(install_.search_path(), std::back_inserter(folders));
    return folders;
  }

  CudaInstall install_;
  Anchors project_;
  std::string root_;
  std::string cache_;
  std::string instance_;
  Id identity_;
};

}  // namespace

std::unique_ptr<Toolchain> make_nvcc(const ToolchainOptions& options, const Anchors& project,
                                     const Store& store) {
  return std::make_unique<Nvcc>(options, project, store);
}

}  // namespace aot
