#pragma once

#include <set>
#include <string>
#include <utility>

namespace kb {

// Where a bundle came from, as names and values: {"hip", "6.4"}, {"revision", "4f1c2aa"}. It is for
// people, and no lookup depends on it. After a merge, a name may have several values.
using Provenance = std::set<std::pair<std::string, std::string>>;

}  // namespace kb
