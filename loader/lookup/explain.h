#pragma once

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
  std::string text;             // all of the above, for people
};

Explanation explain(const SearchPath& path, const std::string& op, const Schema& schema,
                    const Route& route, std::span<const kb_value> key);

// The distinct keys that a lookup tries, in order. Throws if a value does not suit its column.
std::vector<ShownKey> keys_to_try(const Schema& schema, std::span<const kb_value> key);

}  // namespace kb
