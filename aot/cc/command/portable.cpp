#include "aot/cc/command/portable.h"

#include <algorithm>

#include "support/host/files.h"

namespace aot::cc {
namespace {

std::string trimmed(std::string_view folder) {
  while (folder.ends_with('/')) folder.remove_suffix(1);
  return std::string(folder);
}

std::string mapped_folder(const Flag& map) {
  return trimmed(map.value.substr(0, map.value.find('=')));
}

std::string with_folder_replaced(std::string text, const std::string& from, const std::string& to) {
  return kb::replaced(std::move(text), from + "/", to + "/");
}

}  // namespace

Anchors anchors_of(const Invocation& invocation, const std::string& current_folder) {
  Anchors anchors = {current_folder};
  std::vector<std::string> mapped;
  const auto add = [&](std::string_view path, Anchors::Folders& kind) {
    const std::string folder = trimmed(path);
    // A quote or a backslash would be spelt in another way in the code.
    if (!folder.starts_with('/') || folder.find_first_of("\"\\=") != std::string::npos) return;
    // What a map makes of a path depends on where the path lies in the mapped folder.
    const auto holds_it = [&](const std::string& outer) { return kb::is_within(folder, outer); };
    if (std::ranges::any_of(mapped, holds_it) || std::ranges::count(anchors.folders(), folder) != 0)
      return;
    kind[std::to_string(anchors.own.size() + anchors.outside.size())] = folder;
  };
  for (const Flag& flag : invocation.flags) {
    if (flag.role != Role::prefix_map) continue;
    add(mapped_folder(flag), anchors.own);
    mapped.push_back(mapped_folder(flag));
  }
  add(kb::folder_of(invocation.source), anchors.own);
  for (const Flag& flag : invocation.flags) {
    if (flag.role == Role::include_folder) add(flag.value, anchors.outside);
    if (flag.role == Role::forced_include) add(kb::folder_of(flag.value), anchors.own);
  }
  return anchors;
}

std::string portable(std::string_view word, const Anchors& anchors) {
  const size_t start = word.find('/');
  const std::string_view flag = word.substr(0, start);
  if (start == std::string_view::npos || (start != 0 && !flag.starts_with('-')))
    return std::string(word);
  const size_t end = flag.ends_with("-prefix-map=") ? word.find('=', start) : word.npos;
  return std::string(flag) + anchors.name_of(word.substr(start, end - start)) +
         std::string(word.substr(std::min(end, word.size())));
}

Arguments portable_flags(const Invocation& invocation, const Anchors& anchors) {
  Arguments words = {portable(invocation.compiler, anchors)};
  for (const Flag& flag : invocation.flags) {
    if (flag.is_about_outputs() || flag.role == Role::colour) continue;
    // A macro's value is part of the code, wherever it leads.
    for (const std::string& word : flag.words)
      words.push_back(flag.role == Role::macro ? word : portable(word, anchors));
    if (flag.role == Role::prefix_map && kb::is_within(anchors.root, mapped_folder(flag)))
      words.push_back(anchors.name_of(anchors.root));
  }
  return words;
}

std::vector<std::string> folders_in_debug_info(const Invocation& invocation,
                                               const Anchors& anchors) {
  std::vector<std::string> folders = anchors.folders();
  if (!invocation.has("-fdebug-compilation-dir") && !invocation.has("-ffile-compilation-dir"))
    folders.emplace_back(".");
  for (const Flag& flag : invocation.flags) {
    if (flag.role != Role::prefix_map || flag.words[0].starts_with("-fmacro")) continue;
    std::erase_if(folders, [&](const std::string& folder) {
      return kb::is_within(folder == "." ? anchors.root : folder, mapped_folder(flag));
    });
  }
  return folders;
}

std::string portable_text(std::string text, const Anchors& anchors) {
  for (const std::string& folder : anchors.folders())
    text = with_folder_replaced(std::move(text), folder, anchors.name_of(folder));
  return text;
}

std::string local_text(std::string text, const Anchors& anchors) {
  for (const std::string& folder : anchors.folders())
    text = with_folder_replaced(std::move(text), anchors.name_of(folder), folder);
  return text;
}

}  // namespace aot::cc
