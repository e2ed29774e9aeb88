#include "support/host/output_guard.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <span>

#include "support/host/usage_error.h"

namespace kb {
namespace {

namespace fs = std::filesystem;

// Which headers and modules a compiler or a script reads is known only once it has run.
bool looks_like_source(const fs::path& path) {
  constexpr auto types =
      std::to_array<std::string_view>({".c", ".cc", ".cpp", ".csv", ".cu", ".cuh", ".h", ".hip",
                                       ".hpp", ".inc", ".py", ".sh", ".toml", ".tsv"});
  return std::ranges::count(types, path.extension().native()) != 0;
}

// Neither need exist yet.
bool is_same_file(const fs::path& a, const fs::path& b) {
  std::error_code ignored;
  return fs::equivalent(a, b, ignored) || fs::weakly_canonical(fs::absolute(a), ignored) ==
                                              fs::weakly_canonical(fs::absolute(b), ignored);
}

void guard_existing(const std::string& path, const std::vector<std::string>& inputs) {
  std::error_code ignored;
  const bool is_input = std::ranges::any_of(
      inputs, [&](const std::string& input) { return fs::equivalent(input, path, ignored); });
  if (!is_input && !looks_like_source(output_target(path))) return;
  throw UsageError(path, std::string(is_input ? "the output is" : "the output looks like it is") +
                             " also an input, and would be lost; name another file");
}

}  // namespace

void guard_outputs(const std::vector<Output>& outputs, const std::vector<std::string>& inputs) {
  std::error_code ignored;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string& path = outputs[i].path;
    if (path.empty()) continue;
    const std::string target = output_target(path);
    if (path.ends_with('/') || fs::is_directory(path, ignored)) {
      throw UsageError(path, "the output is a folder; name a file");
    }
    if (!outputs[i].is_updated && fs::exists(path, ignored)) guard_existing(path, inputs);
    for (const Output& other : std::span(outputs).first(i)) {
      if (other.path.empty() || !is_same_file(output_target(other.path), target)) continue;
      throw UsageError(path, "this is also the " + other.role + "; name another file");
    }
  }
}

std::string output_target(const std::string& path) {
  constexpr int max_links = 40;  // as in Linux
  fs::path target = path;
  std::error_code ignored;
  for (int links = 0; fs::is_symlink(target, ignored); ++links) {
    const fs::path folder = fs::weakly_canonical(fs::absolute(target).parent_path(), ignored);
    if (links == max_links || folder.native().starts_with("/proc/")) {
      throw UsageError(path, "the output is a link that leads to no ordinary file; name a file");
    }
    target = folder / fs::read_symlink(target, ignored);
  }
  return target;
}

}  // namespace kb
