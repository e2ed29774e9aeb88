// What one launcher works with: the cache, the machine's pool, and a way to run programs.
#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "aot/cache/command_cache.h"
#include "aot/cc/command/invocation.h"
#include "aot/cc/run/journal.h"
#include "aot/schedule/pool.h"
#include "aot/schedule/scheduler.h"

namespace aot::cc {

// What a pass makes, or a whole command.
struct Product {
  std::string object;
  std::string messages;
  std::vector<std::string> dependencies;    // for the depfile, if one is asked for
  std::vector<std::string> arches;          // that it has code for
  std::vector<std::string> shared_kernels;  // a digest of the name of each
  bool registers_variables = false;
  Id code;  // to compare it by, where its bytes differ from run to run
  bool used_pch = false;
  Id record;  // empty if it is not in the cache
};

// How far a compile came.
struct Result {
  enum class End { done, not_understood, failed, timed_out };
  End end = End::done;
  Product product;
  std::string reason;
  std::vector<std::string> failed_passes;
};

Pool pool_for(const Settings& settings, const std::string& cache_folder);

// Bytes to lease for a compile of which the cache knows nothing.
uint64_t guess_memory(const Pool& pool, uint64_t preprocessed_size = 0);

// Safe to call from any thread, but for start().
class Workspace {
 public:
  struct Lookup {
    std::optional<Product> product;
    std::string reason;  // why there is none
    Cost cost;
  };

  Workspace(const Invocation& invocation, const Settings& given, const std::string& cache_folder,
            const Journal& events);

  // `flags` are portable. A source's other versions and macros are instances apart, so that any
  // number of them can be kept.
  CommandKey key(const std::string& pass, const Arguments& flags, const Id& tools) const;
  Lookup find(const CommandKey& key);

  // Call it before the lookup of whatever may then be compiled.
  void start();
  kb::ProcessResult run(const Arguments& command) const { return runner_->run(command); }
  void run_tasks(const std::vector<Task>& tasks) const;
  std::string scratch(const std::string& name) const;  // a path that is new each time

  // `record` gives the ID of the product's record. Returns why it is not cached, or nothing.
  std::string keep(const CommandKey& key, Product& product, Cost cost,
                   const std::function<Id()>& record);

  const Settings& settings;
  const Journal& journal;
  const Anchors anchors;
  Store store;
  CommandCache cache;
  const Pool pool;
  bool takes_shortcuts = true;  // if not, it reuses nothing and precompiles nothing

 private:
  std::string source_name_;
  Id instance_;
  std::optional<kb::Runner> runner_;
  mutable std::atomic<unsigned> scratch_files_ = 0;
};

}  // namespace aot::cc
