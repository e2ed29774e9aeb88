#include "loader/lookup/bundle.h"

#include "support/error.h"
#include "support/locks.h"

namespace kb {
namespace {

std::vector<std::unique_ptr<BundleFile>> open_all(const std::vector<std::string>& paths) {
  std::vector<std::unique_ptr<BundleFile>> files;
  files.reserve(paths.size());
  for (const std::string& path : paths) files.push_back(std::make_unique<BundleFile>(path));
  return files;
}

}  // namespace

Bundle::Bundle(const std::vector<std::string>& paths) : Bundle(open_all(paths)) {}

Op& Bundle::prepare(const std::string& op, std::optional<Gpu> gpu, uint32_t flags) {
  if ((flags & ~uint32_t{KB_BORROW_NEAREST | KB_RECORD_MISSES}) != 0) throw Error("unknown flags");
  if (gpu) gpu = with_cu_count(*gpu);
  const std::tuple identity(op, gpu, flags);
  if (const auto lock = lock_state(); ops_.contains(identity)) return *ops_[identity];

  // Made with no lock held, since it may call the log callback.
  auto fresh = std::make_unique<Op>(OpContext{path_, modules_, log_, misses_}, op, gpu, flags);
  const auto lock = lock_state();
  return *ops_.try_emplace(identity, std::move(fresh)).first->second;
}

const Kernel& Bundle::kernel(const std::string& object, const std::string& symbol) {
  if (object.empty()) throw Error("the object's name is empty");
  const auto lock = lock_state();
  auto& [names, kernel] = *kernels_.try_emplace({object, symbol}).first;
  if (!kernel) {
    const std::string& name = symbol.empty() ? names.first : names.second;
    kernel.emplace(modules_, KernelRecord{name, names.first, names.second}, "");
  }
  return *kernel;
}

uint64_t Bundle::counter(kb_counter counter) const {
  const auto sum = [&](auto of_file) {
    uint64_t total = 0;
    for (const auto& file : path_.files()) total += of_file(file->frames());
    return total;
  };
  switch (counter) {
    case KB_COUNT_MISSES:
      return misses_;
    case KB_COUNT_MODULES_LOADED:
      return modules_.count();
    case KB_COUNT_FRAMES_DECODED:
      return sum([](const FrameReader& frames) { return frames.frames_decoded(); });
    case KB_COUNT_CACHE_BYTES:
      return sum([](const FrameReader& frames) { return frames.cache().bytes_held(); });
    default:
      throw Error("unknown counter");
  }
}

}  // namespace kb
