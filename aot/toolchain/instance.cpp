#include "aot/toolchain/instance.h"

#include <unistd.h>

#include "support/error.h"
#include "support/host/atomic_file.h"
#include "support/host/files.h"
#include "support/host/identifier.h"
#include "support/text.h"

namespace aot {
namespace {

constexpr std::string_view instance_source =
    "// Written by aiter-aot. Taking a kernel's address instantiates it.\n"
    "void* aiter_aot_instance();\n"
    "void* aiter_aot_instance() { return reinterpret_cast<void*>(&AITER_AOT_KERNEL); }\n"
    "#ifdef AITER_AOT_PROBE\n"
    "__attribute__((device, used)) void* aiter_aot_probe = (void*)&AITER_AOT_KERNEL;\n"
    "#endif\n";

bool is_one_expression(std::string_view text) {
  std::string closers;
  for (const char c : text) {
    if (const size_t kind = std::string_view("([{").find(c); kind != std::string_view::npos) {
      closers += ")]}"[kind];
    } else if (c == ')' || c == ']' || c == '}') {
      if (!closers.ends_with(c)) return false;
      closers.pop_back();
    }
  }
  return closers.empty() && text.find_first_of(";#\"\\") == std::string_view::npos &&
         text.find("//") == std::string_view::npos && text.find("/*") == std::string_view::npos &&
         std::ranges::none_of(text, kb::is_control);
}

}  // namespace

std::string write_instance_source(const std::string& folder) {
  std::string path = folder + "/instance.hip";
  if (kb::read_file(path) != instance_source) {
    kb::write_file(path, instance_source, kb::AtomicFile::Durability::unsynced);
  }
  return path;
}

std::string instance_flag(const SourceRecipe& recipe) {
  return "-DAITER_AOT_KERNEL=" + recipe.instantiate;
}

Arguments define_flags(const SourceRecipe& recipe) {
  Arguments flags;
  for (const auto& [name, value] : recipe.defines) {
    flags.push_back(("-D" + name).append("=").append(value));
  }
  return flags;
}

std::string instance_in(std::string_view listing, const std::vector<std::string>& symbols) {
  const size_t start = std::min(listing.find("aiter_aot_probe ="), listing.size());
  const std::string_view line = listing.substr(start, listing.find('\n', start) - start);
  for (const std::string_view word : kb::split(line, " @,;()")) {
    if (std::ranges::count(symbols, word) != 0) return std::string(word);
  }
  return "";
}

std::string list_code(const Job& job, const Toolchain& toolchain, const JobContext& context) {
  const std::string path = context.files + ".listing";
  Arguments command = toolchain.listing_command(job, path);
  if (command.empty()) return "";
  command.insert(command.end() - 2, probe_flag);
  context.launch(command);
  std::string listing = kb::read_file(path).value_or("");
  unlink(path.c_str());
  return listing;
}

std::string resolve_instance(const Job& job, const std::vector<std::string>& symbols,
                             const Toolchain& toolchain, const JobContext& context) {
  std::string symbol = instance_in(list_code(job, toolchain, context), symbols);
  if (!symbol.empty()) return symbol;
  throw kb::Error(
      "the object holds several instances of the template, and the compiler did not "
      "say which one is meant");
}

CommandKey source_key(std::string_view compiler, const Job& job, const Anchors& project,
                      const Id& tools) {
  const auto& recipe = std::get<SourceRecipe>(job.recipe);
  check_recipe_text(recipe);
  Fields instance(recipe.instantiate, project.portable(define_flags(recipe)));
  if (job.kept_kernels) instance.add(Arguments(job.kept_kernels->begin(), job.kept_kernels->end()));
  return {
      .family = Fields(compiler, job.arch, project.name_of(recipe.source)).id(),
      .instance = instance.id(),
      .flags = Fields(project.portable(recipe.flags), project.portable(recipe.include_dirs)).id(),
      .tools = tools};
}

void check_recipe_text(const SourceRecipe& recipe) {
  if (!is_one_expression(recipe.instantiate)) {
    throw kb::Error(kb::quote(recipe.instantiate) + " is not the name of a kernel");
  }
  for (const auto& [name, value] : recipe.defines) {
    if (!kb::is_identifier(name)) throw kb::Error(kb::quote(name) + " is not the name of a macro");
    if (value.ends_with('\\') || std::ranges::any_of(value, kb::is_control)) {
      throw kb::Error("the value of " + name + " is not one line: " + kb::quote(value));
    }
  }
}

}  // namespace aot
