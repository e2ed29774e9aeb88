#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <utility>

#include <kbundle/kbundle.h>

#include "loader/lookup/kernel.h"
#include "loader/lookup/log.h"
#include "loader/lookup/modules.h"
#include "loader/lookup/op.h"
#include "loader/lookup/search_path.h"

namespace kb {

// An open bundle: it owns its files, and every op, kernel and module that comes from them.
// Thread-safe.
class Bundle {
 public:
  explicit Bundle(std::vector<std::unique_ptr<BundleFile>> files) : path_(std::move(files)) {}
  explicit Bundle(const std::vector<std::string>& paths);

  const SearchPath& path() const { return path_; }
  Modules& modules() { return modules_; }
  Log& log() { return log_; }

  // With no GPU, the op follows the active device. A GPU with no CU count takes its arch's default.
  Op& prepare(const std::string& op, std::optional<Gpu> gpu, uint32_t flags);
  const Kernel& kernel(const std::string& object, const std::string& symbol);

  uint64_t counter(kb_counter counter) const;

 private:
  SearchPath path_;
  Log log_;
  Modules modules_{path_, log_};
  std::map<std::tuple<std::string, std::optional<Gpu>, uint32_t>, std::unique_ptr<Op>> ops_;
  std::map<std::pair<std::string, std::string>, std::optional<Kernel>> kernels_;
  std::atomic<uint64_t> misses_ = 0;
};

}  // namespace kb
