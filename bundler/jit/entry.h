// What a launch needs of one entry of a JIT's cache. docs/jit.md has the names and the contents.
#pragma once

#include <string>
#include <vector>

#include "bundler/input/file_scanner.h"

namespace bundler {

// Each throws an Error, at the file, if the entry is damaged.

// `group` is the entry's __grp__NAME.json. Gives its code object, and then its metadata.
std::vector<Object> read_triton_kernel(const InputFile& group);

// Gives the code objects, and then the launcher. Nothing, and a warning, for a kernel that needs
// more than those to run.
std::vector<Object> read_flydsl_kernel(const InputFile& pickle, std::vector<kb::Error>& warnings);

// Beside FlyDSL's entries, which do not tell their version, the package leaves a file that does.
constexpr const char* flydsl_version_file = "flydsl.version";

// The whole file. Throws past `limit`.
std::string read_entry_file(const std::filesystem::path& path, uint64_t limit);

Object jit_object(std::string name, std::string bytes, const std::string& place);
Object jit_member(std::string name, std::string bytes, const kb::TargetId& target);

}  // namespace bundler
