#include "aot/cache/folder.h"

#include <sys/stat.h>
#include <unistd.h>

#include <fmt/core.h>

#include "support/text.h"

namespace aot {
namespace {

bool make_writable_folder(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  errno = error.value();
  return !error && access(folder.c_str(), W_OK) == 0;
}

std::filesystem::path default_folder(kb::Diagnostics& diagnostics) {
  std::optional<std::string> folder = kb::environment("XDG_CACHE_HOME");
  if (const auto home = kb::environment("HOME"); home && !folder) folder = *home + "/.cache";
  if (folder && make_writable_folder(*folder + "/aiter-aot")) return *folder + "/aiter-aot";

  // Whoever can write to a cache decides what is built, so one that others made will not do.
  std::string spare =
      fmt::format("{}/aiter-aot-{}", kb::environment("TMPDIR").value_or("/tmp"), geteuid());
  struct stat status{};
  mkdir(spare.c_str(), 0700);
  if (lstat(spare.c_str(), &status) != 0 || status.st_uid != geteuid() ||
      (status.st_mode & (S_IFMT | 077)) != S_IFDIR) {
    throw kb::Error("there is no folder that the cache can go in; name one with --cache-dir");
  }
  diagnostics.warning("", "the home folder cannot hold the cache, so it is in " + spare);
  return spare;
}

}  // namespace

std::filesystem::path cache_folder(std::optional<std::filesystem::path> chosen,
                                   kb::Diagnostics& diagnostics) {
  if (!chosen) chosen = kb::environment("AITER_AOT_CACHE_DIR");
  if (chosen && !make_writable_folder(*chosen)) throw kb::io_error(*chosen, "use it as the cache");
  return std::filesystem::absolute(chosen ? *chosen : default_folder(diagnostics));
}

}  // namespace aot
