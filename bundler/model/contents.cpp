#include "bundler/model/contents.h"

#include <algorithm>

#include <fmt/core.h>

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
  const auto refuse = [&](std::string_view why) {
    throw kb::Error(place, fmt::format("{} cannot name an object: {}", kb::quote(name), why));
  };
  if (name.size() > kb::max_name_size) {
    refuse(fmt::format("the limit is {} bytes", kb::max_name_size));
  }
  if (std::ranges::any_of(name, kb::is_control)) refuse("it has a control character");
  for (const std::string_view part : kb::split(name, "/")) {
    if (part.empty() || part == "." || part == "..") refuse("it is not a plain relative path");
  }
}

}  // namespace bundler
