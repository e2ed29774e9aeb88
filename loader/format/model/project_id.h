#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>

namespace kb {

// What a bundle was built from: one project, one shard of it, or several projects that were merged.
struct ProjectId {
  std::set<std::string> names;  // none for packed objects
  uint32_t shard = 1;
  uint32_t shard_count = 1;

  bool is_shard() const { return shard_count > 1; }
  std::string label() const;  // "gemm", "gemm, shard 1/2" or "gemm+moe"

  // For a bundle that stores only the label. "a+b" could be one name, and is taken for two.
  static ProjectId from_label(std::string_view label);

  auto operator<=>(const ProjectId&) const = default;
};

}  // namespace kb
