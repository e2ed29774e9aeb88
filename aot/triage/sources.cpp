#include "aot/triage/sources.h"

#include <filesystem>

#include <fmt/core.h>
#include <re2/re2.h>

#include "aot/manifest/embedded.h"
#include "packaging/wheel/zip_reader.h"
#include "support/error.h"
#include "support/host/atomic_file.h"
#include "support/host/files.h"
#include "support/host/process.h"
#include "support/text.h"

namespace aot {
namespace {

constexpr const char* find_installed = R"(
import os, sys
name, folder = sys.argv[1:]
sys.path.append(folder)
from kbundle_finder import _installed, errors
try:
    paths, absent = _installed.find(name, None)
except errors.Error as error:
    is_unknown = isinstance(error, errors.NotFoundError)
    sys.exit(f"there is no such file, and for {sys.executable}, " * is_unknown + str(error))
for kind, texts in {"paths": paths, "absent": absent.values()}.items():
    with open(f"{folder}/{kind}", "wb") as file:
        file.write(b"".join(os.fsencode(text) + b"\0" for text in texts))
)";

struct Installed {
  std::vector<std::string> files;
  std::vector<std::string> absent_wheels;
};

// By the very code of kbundle.open, of which this program carries a copy.
Installed look_for(const std::string& name, const std::string& python) {
  const auto folder = kb::TemporaryFolder::in_system_folder();
  for (const std::string file : {"_installed.py", "errors.py"}) {
    kb::write_file(folder.path() + "/kbundle_finder/" + file,
                   embedded_file("packaging/python/kbundle/" + file),
                   kb::AtomicFile::Durability::unsynced);
  }
  const std::optional<std::string> program = kb::find_program(python, kb::current_folder());
  if (!program) {
    throw kb::Error(KB_NOT_FOUND, name,
                    "there is no such file, and no " + kb::quote(python) + " to look for it with");
  }
  const kb::ProcessResult result = kb::Runner(".", std::chrono::minutes(1))
                                       .run({*program, "-c", find_installed, name, folder.path()});
  const auto read_list = [&](const char* file) {
    const std::string text = kb::read_file(folder.path() + file).value_or("");
    const std::vector<std::string_view> pieces = kb::split(text, {"\0", 1});
    return std::vector<std::string>(pieces.begin(), pieces.end() - 1);
  };
  Installed installed = {read_list("/paths"), read_list("/absent")};
  if (result.ok() && !installed.files.empty()) return installed;
  const std::string_view output = kb::trim(result.output);
  throw kb::Error(KB_NOT_FOUND, name,
                  output.empty() ? kb::quote(*program) + " gave no answer" : kb::printable(output));
}

}  // namespace

bool is_installed_name(const std::string& word) {
  std::error_code ignored;
  return RE2::FullMatch(word, "[A-Za-z][A-Za-z0-9._-]*") && !word.ends_with(".kbundle") &&
         !word.ends_with(".whl") &&
         (!std::filesystem::exists(word, ignored) || kb::is_folder(word));
}

Sources::Sources(const std::vector<std::string>& words, const std::string& python) {
  for (const std::string& word : words) {
    if (is_installed_name(word)) {
      const Installed installed = look_for(word, python);
      for (const std::string& path : installed.files) add(path, path);
      std::ranges::copy(installed.absent_wheels, std::back_inserter(absent_wheels_));
    } else if (word.ends_with(".whl") && kb::is_file(word)) {
      add_wheel(word);
    } else {
      add(word, word);
    }
  }
  if (!files_.empty()) return;
  throw kb::Error(kb::join(words, ", "),
                  "there is no bundle in it; of a split release, name the wheels of the arches");
}

std::string Sources::cure_for(const std::string& arch) const {
  const std::string ending = "-" + kb::replaced(std::string(kb::plain_arch(arch)), "_", "-") + "==";
  const auto wheel = std::ranges::find_if(
      absent_wheels_, [&](const std::string& each) { return kb::mentions(each, ending); });
  return wheel == absent_wheels_.end() ? "" : "pip install " + kb::printable(*wheel);
}

void Sources::add(std::string name, const std::string& path) {
  files_.emplace_back(std::move(name), std::make_unique<kb::MappedFile>(path));
}

// A mapping outlives its file.
void Sources::add_wheel(const std::string& path) {
  const auto folder = kb::TemporaryFolder::in_system_folder();
  for (const auto& member :
       packaging::unzip(path, folder.path(), [](uint64_t, uint64_t) {}, ".kbundle"))
    add(path + "/" + member.name, member.path);
}

std::unique_ptr<kb::Bundle> Sources::open(size_t first, size_t count) const {
  std::vector<std::unique_ptr<kb::BundleFile>> files;
  for (const auto& [name, mapping] : std::span(files_).subspan(first, count))
    files.push_back(std::make_unique<kb::BundleFile>(name, mapping->bytes()));
  return std::make_unique<kb::Bundle>(std::move(files));
}

}  // namespace aot
