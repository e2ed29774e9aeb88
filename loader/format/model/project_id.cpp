#include "loader/format/model/project_id.h"

#include "support/text.h"

namespace kb {
namespace {

constexpr std::string_view shard_mark = ", shard ";

}  // namespace

std::string ProjectId::label() const {
  std::string text = join(names, "+");
  if (!is_shard()) return text;
  return text.append(shard_mark) + std::to_string(shard) + "/" + std::to_string(shard_count);
}

ProjectId ProjectId::from_label(std::string_view label) {
  if (label.empty()) return {};
  ProjectId id;
  if (const size_t mark = label.rfind(shard_mark); mark != std::string_view::npos) {
    const std::vector<std::string_view> numbers =
        split(label.substr(mark + shard_mark.size()), "/");
    id = {{std::string(label.substr(0, mark))},
          parse_integer<uint32_t>(numbers.front()).value_or(0),
          parse_integer<uint32_t>(numbers.back()).value_or(0)};
  } else {
    for (const std::string_view name : split(label, "+")) {
      if (!name.empty()) id.names.emplace(name);
    }
  }
  // No merge gives "c++" or "b+a", so each of those is one name.
  return id.label() == label ? id : ProjectId{{std::string(label)}};
}

}  // namespace kb
