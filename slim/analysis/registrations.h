// What each unit's constructor tells the runtime, read from its machine code.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "slim/analysis/machine_code.h"

namespace slim {

struct Registrations {
  std::map<uint64_t, std::string_view> keys;  // each with its kernel's or variable's name
  std::string_view needs_code;                // such a function that it calls, if any
};

// By each wrapper's address. Nothing, unless that accounts for every registration in the file.
std::optional<std::map<uint64_t, Registrations>> find_registrations(
    const MachineCode& code, const std::set<uint64_t>& wrappers);

}  // namespace slim
