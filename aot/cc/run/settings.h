// What a launcher is told: by its own flags, or by the `build` whose command started it.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "support/host/process.h"

namespace aot::cc {

// It names the folder of a running `build`, which has the settings and the journal.
constexpr const char* build_variable = "AITER_AOT_RUNNING_BUILD";

struct Settings {
  std::set<std::string> arches;  // if empty, each command keeps its own
  std::optional<std::string> cache_dir;
  unsigned jobs = 0;    // 0 decides from the machine and the environment
  uint64_t memory = 0;  // 0 takes what is free
  kb::Seconds timeout = std::chrono::hours(24);
  bool use_pch = true;
  bool explain = false;
  size_t checked_commands = 0;  // so many are run in the plain way too, and compared

  std::string build_folder;  // empty outside `build`
  std::string project;       // the same for each build in one place, for one set of arches
  std::map<std::string, std::string> overlays;   // each hooked folder, with the one that it mirrors
  std::map<std::string, std::string> variables;  // as they were before the hooks; "" if unset

  void save() const;
  static std::optional<Settings> of_running_build();

  // Puts the command and this process's variables back as they would be with no hook.
  void unhook(kb::Arguments& command) const;
};

// Which arches the tables name each unit for.
class UnitRules {
 public:
  // The glob is over a source's whole path, where * matches a slash too. With no arch, the unit is
  // to be built for all.
  void add(const std::string& glob, const std::string& arch) { rules_[glob].insert(arch); }
  bool empty() const { return rules_.empty(); }

  void save(const Settings& settings) const;
  static UnitRules load(const Settings& settings);

  // Those of the arches that the unit can do without.
  std::set<std::string> skipped(const std::string& source,
                                const std::vector<std::string>& arches) const;

 private:
  std::map<std::string, std::set<std::string>> rules_;
};

}  // namespace aot::cc
