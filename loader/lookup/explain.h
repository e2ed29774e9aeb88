#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include <kbundle/kbundle.h>

#include "loader/lookup/route.h"

namespace kb {

// Why a lookup went as it did.
struct Explanation {
  kb_row row{};
  Target target;
  std::vector<ShownKey> tried;  // "*" stands where a step ignores the column
  std::set<std::string> bundle_targets;
  std::vector<Target> held_by;  // other CU counts of the arch that have a row for the key
  std::optional<FeatureConflict> conflict;  // why a row or a default was passed over
  std::string text;                         // all of the above, for people
};

Explanation explain(const SearchPath& path, const std::string& op, const Schema& schema,
                    const Route& route, std::span<const kb_value> key);

// The key as the first try rounds it, since an op that always rounds could never find a row for any
// other. Nothing if no try applies. Throws if a value does not suit its column.
std::optional<ShownKey> key_to_tune(const Schema& schema, std::span<const kb_value> key);

}  // namespace kb
