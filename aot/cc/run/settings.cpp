#include "aot/cc/run/settings.h"

#include <filesystem>

#include "aot/cache/fields.h"
#include "loader/gpu/target.h"
#include "support/host/atomic_file.h"
#include "support/host/files.h"
#include "support/host/glob.h"

namespace aot::cc {
namespace {

constexpr auto unsynced = kb::AtomicFile::Durability::unsynced;

}  // namespace

void Settings::save() const {
  const Fields fields(arches, cache_dir.value_or(""), jobs, memory,
                      std::chrono::ceil<std::chrono::milliseconds>(timeout).count(), use_pch,
                      checked_commands, project, overlays, variables);
  kb::write_file(build_folder + "/settings", fields.bytes(), unsynced);
}

std::optional<Settings> Settings::of_running_build() {
  const std::optional<std::string> folder = kb::environment(build_variable);
  const std::optional<std::string> bytes = folder ? kb::read_file(*folder + "/settings") : folder;
  if (!bytes) return std::nullopt;
  FieldReader fields(*bytes);
  return Settings{.arches = fields.set(),
                  .cache_dir = std::string(fields.text()),
                  .jobs = static_cast<unsigned>(fields.number()),
                  .memory = fields.number(),
                  .timeout = std::chrono::milliseconds(fields.number()),
                  .use_pch = fields.number() != 0,
                  .checked_commands = fields.number(),
                  .build_folder = *folder,
                  .project = std::string(fields.text()),
                  .overlays = fields.pairs(),
                  .variables = fields.pairs()};
}

void Settings::unhook(kb::Arguments& command) const {
  for (const auto& [overlay, real] : overlays) {
    for (std::string& word : command) word = kb::replaced(std::move(word), overlay, real);
    for (const auto& [name, before] : variables) {
      const std::string now = kb::environment(name.c_str()).value_or("");
      if (!kb::mentions(now, overlay)) continue;
      // The build may have added to the PATH since.
      const std::string value =
          name == "PATH" ? kb::replaced(now, overlay + "/.path:", "") : before;
      value.empty() ? unsetenv(name.c_str()) : setenv(name.c_str(), value.c_str(), 1);
    }
  }
}

void UnitRules::save(const Settings& settings) const {
  Fields fields;
  for (const auto& [glob, arches] : rules_) {
    fields.add(glob);
    fields.add(arches);
  }
  kb::write_file(settings.build_folder + "/units", fields.bytes(), unsynced);
}

UnitRules UnitRules::load(const Settings& settings) {
  UnitRules units;
  if (settings.build_folder.empty()) return units;
  const std::string bytes = kb::read_file(settings.build_folder + "/units").value_or("");
  for (FieldReader fields(bytes); !fields.at_end();) {
    const std::string glob(fields.text());
    units.rules_[glob] = fields.set();
  }
  return units;
}

std::set<std::string> UnitRules::skipped(const std::string& source,
                                         const std::vector<std::string>& arches) const {
  if (rules_.empty()) return {};
  // The source may be a link, and so may a folder on the way to it.
  const std::set<std::string> paths = {
      kb::real_path(source),
      kb::path_from(kb::real_path(kb::path_from(kb::folder_of(source), ".")), kb::name_of(source))};
  std::set<std::string> named;
  for (const auto& [glob, own] : rules_) {
    for (const std::string& path : paths) {
      if (kb::glob_matches(glob, path)) named.insert(own.begin(), own.end());
    }
  }
  std::set<std::string> skipped;
  if (named.empty() || named.contains("")) return skipped;
  for (const std::string& name : arches) {
    const std::string arch = name.substr(0, name.find(':'));
    if (kb::find_arch(arch) && !kb::is_generic(arch) && !kb::is_cuda(arch) && !named.contains(arch))
      skipped.insert(arch);
  }
  return skipped;
}

}  // namespace aot::cc
