#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace kb {

// Whether a whole name fits a pattern of *, ? and [sets]. Here * matches a slash too.
bool glob_matches(const std::string& pattern, const std::string& name);

bool has_wildcards(std::string_view pattern);

// The files that a pattern names, sorted, and spelt from `root` as the pattern is. "**" stands for
// any number of folders. As in a shell, wildcards pass over hidden files.
std::vector<std::string> find_files(const std::filesystem::path& root, const std::string& pattern);

}  // namespace kb
