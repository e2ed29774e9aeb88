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
      word.resize(word.size() - (word.size() - (word.find_last_not_of('\\') + 1)) / 2);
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

}  // namespace aot
