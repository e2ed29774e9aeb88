#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "loader/lookup/log.h"
#include "loader/lookup/search_path.h"
#include "loader/runtime/runtime.h"

namespace kb {

// An object on one device.
struct LoadedModule {
  void* handle;
  Bytes image;

  bool operator<(const LoadedModule& other) const { return std::less()(handle, other.handle); }
};
using ModuleSet = std::set<LoadedModule>;

// A kernel that is ready to launch on one device.
struct Function {
  void* handle;
  const Signature* signature;
  std::vector<kb_type> types;  // one for each parameter
  LoadedModule module;
};

// The modules that a bundle has loaded: one for each object on each device. Thread-safe.
class Modules {
 public:
  Modules(const SearchPath& path, const Log& log) : path_(path), log_(log) {}
  Modules(const Modules&) = delete;
  Modules& operator=(const Modules&) = delete;
  ~Modules();

  // `device` must be the active one. An empty symbol means the object's only kernel.
  Function find_function(size_t device, std::string_view object, std::string_view symbol);
  ModuleSet load_all(size_t device, std::string_view object);
  const Log& log() const { return log_; }
  uint64_t count() const { return count_; }

 private:
  struct Module {
    std::string image;  // HIP does not copy it
    std::vector<Signature> kernels;
    void* handle = nullptr;
    pid_t process = 0;
  };

  std::optional<Function> find_in(size_t device, const ObjectLocation& location,
                                  std::string_view symbol, bool& loaded_now);

  const SearchPath& path_;
  const Log& log_;
  std::map<std::pair<size_t, ObjectLocation>, std::unique_ptr<Module>> modules_;
  std::atomic<uint64_t> count_ = 0;
};

}  // namespace kb
