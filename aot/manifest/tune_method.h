// The keys of [op.tune] that say how to launch and check a candidate.
#pragma once

#include "aot/manifest/tune.h"

namespace aot {

// The names that have a value in some place.
struct KnownNames {
  std::set<std::string> names;
  bool is_open = false;  // a generator or a table may add settings

  KnownNames with(const std::vector<std::string>& more) const;

  // These throw an Error at the place of a name that is not known.
  void check(const std::string& name, const std::string& place) const;
  Pattern checked(Pattern pattern) const;
  std::vector<Expression> checked(std::vector<Expression> formulas) const;
};

// Sets the `method`.
void read_method(const TomlValue& fields, const KnownNames& of_shape, const KnownNames& of_trial,
                 TuneSpec& spec);

}  // namespace aot
