#pragma once

#include <string>
#include <vector>

namespace kb {

struct Output {
  std::string path;         // empty if it is not to be written
  std::string role;         // for messages: "bundle"
  bool is_updated = false;  // it is read first, and keeps what it holds
};

// Throws a UsageError if one of the `outputs` is a folder, is another of them, or is or looks like
// an input. Call it before any slow work.
void guard_outputs(const std::vector<Output>& outputs, const std::vector<std::string>& inputs);

// Where writing to `path` leads, through any links, whether or not a file is there yet. Throws a
// UsageError for a link to an open descriptor, such as /dev/stdout, which cannot be replaced whole.
std::string output_target(const std::string& path);

}  // namespace kb
