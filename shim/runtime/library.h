// The state of one slimmed file in a process. All but the devices is guarded by kb::lock_modules().
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "shim/runtime/bundles.h"
#include "shim/runtime/devices.h"
#include "shim/runtime/image.h"
#include "shim/runtime/thunks.h"

namespace shim {

class Library;

// A unit of a loaded file.
struct Module {
  struct Registration {
    Word function;
    Arguments arguments;
  };

  Library* library;
  const Unit* unit;
  std::optional<Image> image;
  Wrapper wrapper{};  // the file's own may be read-only
  bool is_decoded = false;
  std::map<const Entry*, std::string> failures;

  Word handle = 0;                     // the runtime's
  std::vector<Registration> deferred;  // that cudart has not been given yet
  std::vector<Word> keys;
  // The visible devices that have no code here, and have not been told so. Unset until first use.
  std::optional<std::set<size_t>> stranded;
};

class Library {
 public:
  // Decodes the eager units.
  explicit Library(LoadedFile file);

  const LoadedFile& file() const { return file_; }
  const Note& note() const { return note_; }
  const Devices& devices() const { return devices_; }
  std::deque<Module>& modules() { return modules_; }

  bool may_escape(Word key, const Module& module) const;

  void hook_imports();

  // Gives the module a new image with no code in it, and points its wrapper there.
  void reserve(Module& module) const;

  // For these GPUs, or with none, for every target. It does nothing the second time.
  void decode(Module& module, const std::vector<kb::TargetId>& gpus) const;

  bool is_stranded(const Module& module, const kb::TargetId& gpu) const;
  void report_stranded(const Module& module, size_t device);

 private:
  void report_failures(const Module& module);
  void print_once(const std::string& cause);

  LoadedFile file_;
  Note note_;
  std::string path_;
  Bundles bundles_;
  Devices devices_;
  std::deque<Module> modules_;
  std::set<kb::TargetId> targets_;  // of all that is not dropped
  std::vector<std::shared_ptr<const Thunk>> thunks_;
  std::set<std::string> printed_;
};

void print_error(std::string_view place, std::string_view cause) noexcept;

}  // namespace shim
