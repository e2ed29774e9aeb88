#include "aot/hook/overlay.h"

#include <filesystem>

#include <re2/re2.h>

#include "aot/cache/fields.h"
#include "support/error.h"
#include "support/host/atomic_file.h"
#include "support/host/file_lock.h"
#include "support/host/files.h"
#include "support/host/process.h"
#include "support/host/regex.h"

namespace aot {
namespace {

namespace fs = std::filesystem;

void write_hook(const std::string& path, const std::string& launcher, const std::string& compiler) {
  kb::AtomicFile script(path);
  script.append("#!/bin/sh\nexec " + quoted_for_shell(launcher) + " cc " +
                quoted_for_shell(compiler) + " \"$@\"\n");
  script.set_permissions(0755);
  script.commit(kb::AtomicFile::Durability::unsynced);
}

}  // namespace

std::string quoted_for_shell(const std::string& path) {
  if (std::ranges::any_of(path, kb::is_control) || kb::mentions(path, "$") ||
      kb::mentions(path, ";"))
    throw kb::Error(path, "a build cannot be given a path with a control character, $ or ;");
  return kb::shell_text({path});
}

std::string make_overlay(const std::string& programs, const std::string& launcher,
                         const std::string& cache_folder) try {
  static const RE2 compiler(R"(hipcc|(amd)?clang(\+\+)?(-\d+)?)");
  const std::vector<std::string> beside = kb::entries_of(std::string(kb::folder_of(programs)));
  const std::vector<std::string> within = kb::entries_of(programs);
  const std::string overlay =
      cache_folder + "/hooks/" + Fields(launcher, programs, beside, within).id().substr(0, 16);
  if (kb::is_folder(overlay)) return overlay;

  fs::create_directories(cache_folder + "/hooks");
  const kb::Descriptor lock = kb::lock_file(cache_folder + "/hooks/lock");
  if (kb::is_folder(overlay)) return overlay;
  const fs::path partial = overlay + ".partial";
  const fs::path own_programs = partial / kb::name_of(programs);
  fs::remove_all(partial);
  fs::create_directories(own_programs);
  for (const std::string& path : beside) {
    if (path != programs) fs::create_symlink(path, partial / kb::name_of(path));
  }
  for (const std::string& path : within) {
    const fs::path mirrored = own_programs / kb::name_of(path);
    const bool is_compiler =
        RE2::FullMatch(kb::piece(kb::name_of(path)), compiler) && kb::is_program(path);
    is_compiler ? write_hook(mirrored, launcher, path) : fs::create_symlink(path, mirrored);
  }
  fs::create_directory(partial / ".path");
  fs::create_symlink(fs::path("..") / kb::name_of(programs) / "hipcc", partial / ".path/hipcc");
  fs::rename(partial, overlay);
  return overlay;
} catch (const fs::filesystem_error& error) {
  throw kb::Error(kb::Error::io_failure, error.path1(), error.code().message());
}

}  // namespace aot
