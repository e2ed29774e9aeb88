#include "bundler/model/contents.h"

#include <fmt/core.h>

#include "loader/format/model/object_name.h"
#include "support/error.h"
#include "support/text.h"

namespace bundler {

std::string describe_kernel(const Kernel& kernel) {
  std::string origin = kernel.object.empty() ? "external" : kernel.symbol + " in " + kernel.object;
  if (!kernel.unit_objects.empty()) origin += ", of the unit " + kb::join(kernel.unit_objects, " ");
  for (const auto& [name, value] : kernel.settings) origin += fmt::format(", {}={}", name, value);
  return fmt::format("{} ({})", kernel.name, origin);
}

std::string describe_choice(const kb::Schema& schema, const kb::Target& target, const Row& row) {
  std::vector<std::string> parts;
  parts.reserve(schema.config.size());
  for (const std::string& column : schema.config) {
    parts.push_back(column + "=" + row.choice->config[parts.size()]);
  }
  for (const Kernel& kernel : row.choice->kernels) parts.push_back("-> " + describe_kernel(kernel));
  if (row.is_shared) parts.emplace_back("[for any CU count]");
  if (row.tuned_cu_count != 0 && row.tuned_cu_count != target.cu_count) {
    parts.push_back(fmt::format("[tuned on {} CUs]", row.tuned_cu_count));
  }
  return kb::join(parts, " ");
}

void check_object_name(std::string_view name, const std::string& place) {
  if (const auto fault = kb::object_name_fault(name)) {
    throw kb::Error(place, fmt::format("{} cannot name an object: {}", kb::quote(name), *fault));
  }
}

}  // namespace bundler
