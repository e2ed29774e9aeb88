#pragma once

#include <optional>
#include <vector>

#include "shim/note/note.h"
#include "shim/runtime/loaded_file.h"
#include "support/lazy.h"

namespace shim {

// The GPUs that a file's own runtime sees. To ask starts the runtime, which a process that has yet
// to fork cannot afford, so no constructor of a library asks.
class Devices {
 public:
  Devices(const LoadedFile& file, Vendor vendor);

  const std::vector<kb::TargetId>& visible() const;  // none if they cannot be told
  std::optional<size_t> active() const;              // once there are visible ones

 private:
  struct List {
    std::vector<kb::TargetId> ids;
    int (*get_active)(int*) = nullptr;
  };

  const List& list() const;
  List ask_hip() const;
  static List ask_cuda();

  Vendor vendor_;
  int (*hip_get_count_)(int*) = nullptr;
  int (*hip_get_device_)(int*) = nullptr;
  int (*hip_get_properties_)(void*, int) = nullptr;
  bool is_hip_5_ = false;
  kb::Lazy<List> list_;
};

}  // namespace shim
