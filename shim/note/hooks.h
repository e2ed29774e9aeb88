// The functions of HIP and of cudart that are told of a unit, or that take a key: the host address
// by which a kernel or a device variable is known.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace shim {

enum class Role : uint8_t {
  registers_unit,
  registers_key,
  needs_code,  // a registration for which the runtime may read the unit at once
  ends_registration,
  unregisters_unit,
  uses_key,
  uses_kernel_node,  // its argument points to a structure that has the key
  uses_any_key,      // it has one in another structure, or it hands out a way around the shim
  launches,          // by a handle that was made from a key earlier
  // A static cudart has no imports. It reaches the driver through these.
  finds_symbol,
  finds_driver_function,
  loads_library,
};

struct Hook {
  Role role;
  unsigned key_argument = 0;
  unsigned key_offset = 0;  // in a kernel node

  bool operator==(const Hook&) const = default;
};

std::optional<Hook> find_hook(std::string_view function);

// Whether the name is one of HIP's or cudart's, with a hook or without.
bool is_runtime_function(std::string_view function);

}  // namespace shim
