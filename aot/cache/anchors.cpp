#include "aot/cache/anchors.h"

#include <algorithm>

#include "support/host/files.h"

namespace aot {
namespace {

// No path holds a NUL, so no project's file can be taken for an anchor.
constexpr char mark = '\0';

}  // namespace

std::string_view anchor_of(std::string_view name) {
  return name.starts_with(mark) ? name.substr(0, name.find('/')) : std::string_view();
}

std::string Anchors::name_of(std::string_view path) const {
  const Folders::value_type* innermost = nullptr;
  for (const Folders* kind : {&own, &outside}) {
    for (const auto& anchor : *kind) {
      if (!kb::is_within(path, anchor.second)) continue;
      if (!innermost || anchor.second.size() > innermost->second.size()) innermost = &anchor;
    }
  }
  if (innermost == nullptr) return std::string(path);
  return (mark + innermost->first).append(path.substr(innermost->second.size()));
}

std::string Anchors::spelling_of(std::string_view name) const {
  const std::string_view anchor = anchor_of(name);
  if (anchor.empty()) return std::string(name);
  for (const Folders* kind : {&own, &outside}) {
    const auto found = kind->find(anchor.substr(1));
    if (found != kind->end()) return std::string(found->second).append(name.substr(anchor.size()));
  }
  return "";
}

std::string Anchors::path_of(std::string_view name) const {
  return anchor_of(name).empty() ? kb::path_from(root, name) : spelling_of(name);
}

bool Anchors::is_in_project(std::string_view name) const {
  const std::string_view anchor = anchor_of(name);
  return anchor.empty() ? !name.starts_with('/') : own.contains(anchor.substr(1));
}

std::vector<std::string> Anchors::folders() const {
  std::vector<std::string> paths;
  for (const Folders* kind : {&own, &outside}) {
    for (const auto& [name, folder] : *kind) paths.push_back(folder);
  }
  std::ranges::sort(paths, std::greater(), &std::string::size);
  return paths;
}

std::vector<std::string> Anchors::portable(std::vector<std::string> words) const {
  for (const auto& [name, folder] : own) {
    const std::string placeholder = mark + name;
    for (std::string& word : words) word = kb::replaced(word, folder, placeholder);
  }
  return words;
}

}  // namespace aot
