// The device globals of loaded modules. Every call is for the active device, which must be theirs.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "loader/lookup/modules.h"

namespace kb {

struct Global {
  std::string name;  // as it was asked for
  kb_global memory;
};

// The global of that name in each module that has one. Throws KB_NOT_FOUND if none does, and calls
// the modules `owner`.
std::vector<Global> find_globals(const ModuleSet& modules, std::string_view name,
                                 std::string_view owner);

// Both wait for the copy. Nothing is written unless it fits all the globals.
void write_globals(const std::vector<Global>& globals, size_t offset, Bytes data, void* stream);
void read_global(const Global& global, size_t offset, std::span<char> buffer, void* stream);

}  // namespace kb
