// For what only saves time. A project with no jobs must build where there can be no cache.
#pragma once

#include <memory>

#include "aot/cache/folder.h"
#include "aot/cache/store.h"

namespace aot {

// Says nothing, and is null if the folder cannot be used.
inline std::shared_ptr<const Store> cache_if_usable(
    const std::optional<std::filesystem::path>& chosen) try {
  kb::Diagnostics unheard([](kb::Severity, const kb::Error&) {});
  return std::make_shared<const Store>(cache_folder(chosen, unheard));
} catch (const kb::Error&) {
  return nullptr;
}

}  // namespace aot
