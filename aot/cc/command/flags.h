// What each flag of clang, hipcc and nvcc means to a cache.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace aot::cc {

enum class Driver { clang, hipcc, nvcc };

enum class Role {
  input,
  response_file,
  compile,
  output,
  language,
  arch,          // names GPUs to compile for
  virtual_arch,  // nvcc's -arch, which does so only if there is no -code
  depfile_kind,
  depfile_path,
  depfile_target,
  depfile_phony,
  colour,
  include_folder,
  forced_include,
  macro,
  prefix_map,
  host_compiler,
  known,        // what it names shows in the driver's steps, or does not matter
  other,        // fine, unless some part of it names a file
  unsupported,  // it writes or reads files that we would not see, or makes no plain object
};

struct Flag {
  Role role;
  std::vector<std::string> words;
  std::string value;  // the whole word, for one that takes none

  // It says where the results go, and not what they are.
  bool is_about_outputs() const {
    return role == Role::output || role == Role::depfile_path || role == Role::depfile_target ||
           role == Role::depfile_phony;
  }
};

// An unknown flag is taken to have no value, so one that does have it shows as a further input.
std::vector<Flag> read_flags(std::span<const std::string> words, Driver driver);

// Whether a word, be it the driver's or one for its tools, makes a command unsupported.
bool is_unsupported(std::string_view word);

}  // namespace aot::cc
