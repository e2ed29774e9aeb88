#include "aot/cc/command/invocation.h"

#include <filesystem>

#include <llvm/Support/CommandLine.h>
#include <llvm/Support/StringSaver.h>

#include "aot/cache/named_files.h"
#include "support/host/files.h"

namespace aot::cc {
namespace {

constexpr int max_response_depth = 8;

using kb::mentions;

std::optional<Driver> driver_named(std::string_view program) {
  const std::string_view name = kb::name_of(program);
  if (mentions(name, "nvcc")) return Driver::nvcc;
  if (mentions(name, "hipcc")) return Driver::hipcc;
  if (mentions(name, "clang") && !mentions(name, "clang-cl")) return Driver::clang;
  return std::nullopt;
}

// A quick look, since most commands of a build are not for a GPU. The driver has the last word.
bool looks_like_gpu_compile(std::span<const std::string> command) {
  if (driver_named(command.front()).value_or(Driver::clang) != Driver::clang) return true;
  return std::ranges::any_of(command, [](std::string_view word) {
    return word == "hip" || word == "-xhip" || word.ends_with(".hip") || word.starts_with('@');
  });
}

// False if a file cannot be read, or may mean something else to the compiler than to us.
bool add_flags(std::span<const std::string> words, Driver driver, std::vector<Flag>& flags,
               int depth = 0) {
  for (Flag& flag : read_flags(words, driver)) {
    if (flag.role != Role::response_file) {
      flags.push_back(std::move(flag));
      continue;
    }
    // hipcc would choose its own flags by those that it does not see now.
    const std::optional<std::string> text = kb::read_file(flag.value);
    if (!text || driver == Driver::hipcc || depth == max_response_depth ||
        mentions(*text, std::string_view("\0", 1)) ||
        (driver == Driver::nvcc && text->find_first_of("\\'") != std::string::npos)) {
      return false;
    }
    llvm::BumpPtrAllocator allocator;
    llvm::StringSaver saver(allocator);
    llvm::SmallVector<const char*> inner;
    llvm::cl::TokenizeGNUCommandLine(*text, saver, inner);
    if (!add_flags(Arguments(inner.begin(), inner.end()), driver, flags, depth + 1)) return false;
  }
  return true;
}

bool is_gpu_source(const Invocation& invocation) {
  const std::vector<std::string> languages = invocation.values(Role::language);
  const bool is_cuda = invocation.driver == Driver::nvcc;
  if (!languages.empty()) return languages.back() == (is_cuda ? "cu" : "hip");
  if (invocation.driver == Driver::hipcc) return !invocation.source.ends_with(".c");
  return invocation.source.ends_with(is_cuda ? ".cu" : ".hip");
}

// So that a failure to write it is the compiler's to report.
bool is_plain_output(const std::string& path) {
  struct stat status{};
  const std::string folder = kb::path_from(kb::folder_of(path), ".");
  return path != "-" && access(folder.c_str(), W_OK) == 0 &&
         (lstat(path.c_str(), &status) != 0 || S_ISREG(status.st_mode));
}

std::string with_extension(std::string_view path, const char* extension) {
  return std::filesystem::path(path).replace_extension(extension);
}

std::string obstacle_in(const Invocation& invocation) {
  const auto unsupported = std::ranges::find(invocation.flags, Role::unsupported, &Flag::role);
  if (unsupported != invocation.flags.end()) return "it has " + kb::join(unsupported->words, " ");
  const auto depfile = invocation.depfile();
  if (!is_plain_output(invocation.output) || (depfile && !is_plain_output(depfile->path)))
    return "its output is no plain file";
  if (invocation.values(Role::depfile_kind).size() > 1) return "it asks for two depfiles";

  Arguments others;
  for (const Flag& flag : invocation.flags) {
    if (flag.role == Role::other) others.insert(others.end(), flag.words.begin(), flag.words.end());
  }
  const Reads named = files_named_by_flags(others, "");
  for (const auto* paths : {&named.opaque_files, &named.named_folders}) {
    if (!paths->empty()) return "a flag may read " + paths->front();
  }
  return named.unknowns.empty() ? "" : named.unknowns.front();
}

}  // namespace

std::vector<std::string> Invocation::values(Role role) const {
  std::vector<std::string> found;
  for (const Flag& flag : flags) {
    if (flag.role == role) found.push_back(flag.value);
  }
  return found;
}

bool Invocation::has(std::string_view start) const {
  return std::ranges::any_of(flags,
                             [&](const Flag& flag) { return flag.words[0].starts_with(start); });
}

Arguments Invocation::command() const {
  Arguments words = {compiler};
  for (const Flag& flag : flags) words.insert(words.end(), flag.words.begin(), flag.words.end());
  return words;
}

Invocation Invocation::writing(const std::string& object) const {
  Invocation other = *this;
  std::erase_if(other.flags, [](const Flag& flag) {
    return flag.is_about_outputs() || flag.role == Role::depfile_kind;
  });
  other.flags.push_back({Role::output, {"-o", object}, object});
  other.output = object;
  return other;
}

std::optional<Invocation::Depfile> Invocation::depfile() const {
  if (values(Role::depfile_kind).empty()) return std::nullopt;
  using Layout = DepfileRule::Layout;
  Depfile depfile = {with_extension(output, ".d"),
                     {driver == Driver::nvcc ? Layout::nvcc : Layout::clang}};
  for (const Flag& flag : flags) {
    if (flag.role == Role::depfile_path) depfile.path = flag.value;
    if (flag.role == Role::depfile_phony) depfile.rule.has_phony_rules = true;
    if (flag.role != Role::depfile_target) continue;
    const bool is_raw = flag.words[0].starts_with("-MQ");
    depfile.rule.targets.push_back(is_raw ? escaped_for_make(flag.value) : flag.value);
  }
  if (depfile.rule.targets.empty()) depfile.rule.targets = {escaped_for_make(output)};
  return depfile;
}

bool Invocation::wants_colour() const {
  bool wants = isatty(STDERR_FILENO) != 0 && kb::environment("TERM").value_or("dumb") != "dumb" &&
               !kb::environment("NO_COLOR");
  for (const std::string& choice : values(Role::colour)) {
    if (!choice.ends_with("=auto"))
      wants = !choice.starts_with("-fno-") && !choice.ends_with("=never");
  }
  return wants;
}

bool Invocation::asks_the_machine() const {
  return std::ranges::any_of(flags, [](const Flag& flag) {
    return flag.role != Role::macro && flag.words.back().ends_with("native");
  });
}

Understanding understand(const Arguments& command) {
  const std::string_view first = kb::name_of(command.front());
  const bool is_wrapped = command.size() > 1 && (first == "ccache" || first == "sccache");
  const auto words = std::span(command).subspan(is_wrapped ? 1 : 0);
  if (!looks_like_gpu_compile(words)) return {};
  const std::optional<std::string> compiler = kb::find_program(words.front(), "");
  std::optional<Driver> driver = driver_named(words.front());
  if (!driver && compiler) driver = driver_named(kb::real_path(*compiler));
  if (!driver || !compiler) return {};

  Invocation invocation = {*driver, *compiler};
  if (!add_flags(words.subspan(1), *driver, invocation.flags)) return {};
  const std::vector<std::string> inputs = invocation.values(Role::input);
  if (invocation.values(Role::compile).empty() || inputs.empty()) return {};
  invocation.source = inputs.back();
  if (!is_gpu_source(invocation)) return {};
  const std::vector<std::string> outputs = invocation.values(Role::output);
  invocation.output =
      outputs.empty() ? with_extension(kb::name_of(invocation.source), ".o") : outputs.back();

  if (!kb::is_file(invocation.source) || mentions(invocation.output, "/cmTC_"))
    return {};  // a probe
  Understanding result = {.source = invocation.source, .is_wrapped = is_wrapped};
  result.why_not = inputs.size() > 1 ? "it has several inputs, or a flag that we do not know"
                                     : obstacle_in(invocation);
  if (result.why_not.empty()) result.invocation = std::move(invocation);
  return result;
}

}  // namespace aot::cc
