#include "aot/manifest/project.h"

#include <fmt/core.h>

#include "aot/manifest/embedded.h"
#include "support/checksum.h"
#include "support/host/atomic_file.h"
#include "support/host/files.h"
#include "support/host/text_file.h"

namespace aot {

namespace fs = std::filesystem;

constexpr size_t max_manifest_bytes = size_t{16} << 20;

std::string Project::path_of(const std::string& file) const {
  const std::string& folder = root.native();
  if (folder == "." || file.starts_with('/')) return file;
  return folder + (folder.ends_with('/') ? "" : "/") + file;
}

Project open_project(fs::path path, const std::optional<std::string>& root,
                     kb::Diagnostics& diagnostics) {
  if (fs::is_directory(path)) path /= "aot.toml";
  if (root && !fs::is_directory(*root)) throw kb::Error(*root, "--root is not a folder");
  const std::string text = kb::read_input(path, max_manifest_bytes, "a manifest");
  const fs::path folder = root.value_or(path.has_parent_path() ? path.parent_path() : ".");
  return {parse_manifest(text, path, folder, diagnostics), folder, path, text};
}

Project open_built_in_project(const fs::path& cache_folder, kb::Diagnostics& diagnostics) {
  constexpr std::string_view prefix = "kernels/";
  // Two versions of the program that share a cache must not write over each other's sources.
  uint64_t version = 0;
  for (const EmbeddedFile& file : embedded_files()) version = kb::checksum(file.bytes, version);
  const fs::path root = cache_folder / "builtin" / fmt::format("{:016x}", version);
  for (const auto& [name, bytes] : embedded_files()) {
    if (!name.starts_with(prefix)) continue;
    const fs::path path = root / name.substr(prefix.size());
    if (kb::read_file(path) == bytes) continue;
    kb::write_file(path, bytes, kb::AtomicFile::Durability::unsynced);
  }
  return open_project(root, std::nullopt, diagnostics);
}

Project open_aiter_preset(const fs::path& root, kb::Diagnostics& diagnostics) {
  const std::string_view text = embedded_file("tuning/presets/aiter.toml");
  return {parse_manifest(text, "aiter.toml", root, diagnostics), root};
}

}  // namespace aot
