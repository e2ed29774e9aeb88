#include "aot/cache/depfile.h"

namespace aot {

std::vector<std::string> parse_depfile(std::string_view text) {
  std::vector<std::string> paths;
  std::string word;
  bool after_target = false;
  const auto end_word = [&] {
    if (!after_target && word.ends_with(':')) {
      after_target = true;
    } else if (after_target && !word.empty()) {
      paths.push_back(word);
    }
    word.clear();
  };
  for (size_t i = 0; i < text.size(); ++i) {
    const std::string_view pair = text.substr(i, 2);
    if (pair == "\\ ") {
      // The path's own backslashes are doubled before a space, and nowhere else.
      const size_t backslashes = word.size() - (word.find_last_not_of('\\') + 1);
      word.erase(word.size() - backslashes / 2);
      word += text[++i];
    } else if (pair == "\\#" || pair == "$$") {
      word += text[++i];
    } else if (pair == "\\\n" || text.substr(i, 3) == "\\\r\n") {
      end_word();
      i = text.find('\n', i);
    } else if (text[i] == ' ' || text[i] == '\r' || text[i] == '\n') {
      end_word();
      if (text[i] == '\n') after_target = false;
    } else {
      word += text[i];
    }
  }
  end_word();
  return paths;
}

std::string escaped_for_make(std::string_view path) {
  if (path.find_first_of(" #$") == std::string_view::npos) return std::string(path);
  std::string text;
  for (size_t i = 0; i < path.size(); text += path[i++]) {
    for (size_t before = i; path[i] == ' ' && before > 0 && path[before - 1] == '\\'; --before)
      text += '\\';
    if (path[i] == ' ' || path[i] == '#') text += '\\';
    if (path[i] == '$') text += '$';
  }
  return text;
}

std::string DepfileRule::text(const std::vector<std::string>& prerequisites) const {
  constexpr size_t width = 75;
  std::string rule;
  size_t column = 0;
  for (const std::string& target : targets) {
    const bool wraps = layout == Layout::clang && column + target.size() + 2 > width;
    if (column != 0) rule += wraps ? " \\\n  " : " ";
    column = column == 0 ? target.size() : (wraps ? 2 : column + 1) + target.size();
    rule += target;
  }
  rule += layout == Layout::nvcc ? " :" : ":";
  ++column;
  for (const std::string& path : prerequisites) {
    if (layout == Layout::nvcc && &path != &prerequisites.front()) rule += " \\\n   ";
    if (layout == Layout::clang && column + path.size() + 3 > width) {
      rule += " \\\n ";
      column = 2;
    }
    rule.append(" ").append(escaped_for_make(path));
    column += path.size() + 1;
  }
  rule += '\n';
  for (size_t i = 1; has_phony_rules && i < prerequisites.size(); ++i)
    rule.append(layout == Layout::nvcc ? "\n" : "").append(escaped_for_make(prerequisites[i])) +=
        ":\n";
  return rule;
}

}  // namespace aot
