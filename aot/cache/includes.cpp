#include "aot/cache/includes.h"

#include <algorithm>

#include <re2/re2.h>

#include "support/text.h"

namespace aot {
namespace {

constexpr bool is_word_character(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

constexpr bool is_probe(std::string_view token) {
  return token.starts_with("__has_include") || token == "__has_embed";
}

// Cuts text into words, literals and single other characters, and drops comments and spaces.
class Tokens {
 public:
  explicit Tokens(std::string_view text) : rest_(text) {}

  // Empty at the end.
  std::string_view next() {
    skip_blanks();
    if (rest_.empty()) return {};
    if (rest_[0] == '"' || rest_[0] == '\'') return take(literal_size());
    size_t size = 0;
    while (size < rest_.size() && is_word_character(rest_[size])) ++size;
    return take(std::max<size_t>(size, 1));
  }

  // The header name that comes next.
  Include include() {
    skip_blanks();
    const bool angled = rest_.starts_with('<');
    const size_t end = rest_.find_first_of(angled ? ">\n" : "\"\n", 1);
    if ((!angled && !rest_.starts_with('"')) || end == std::string_view::npos) {
      return {Include::Kind::computed, ""};
    }
    return {angled ? Include::Kind::angled : Include::Kind::quoted,
            std::string(take(end + 1).substr(1, end - 1))};
  }

  // What is left of the logical line. It is not taken.
  std::string_view line() const {
    size_t end = 0;
    while (end < rest_.size() && rest_[end] != '\n') {
      const std::string_view ahead = rest_.substr(end);
      if (ahead.starts_with("\\\n") || ahead.starts_with("\\\r\n")) end += ahead.find('\n');
      if (ahead.starts_with("/*")) end += std::min(ahead.find("*/", 2), ahead.size());
      ++end;
    }
    return rest_.substr(0, end);
  }

 private:
  std::string_view take(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void skip_past(std::string_view end) {
    take(rest_.find(end, 2));
    take(end.size());
  }

  // A backslash at its end continues it.
  void skip_line_comment() {
    while (kb::trim(take(rest_.find('\n'))).ends_with('\\')) take(1);
  }

  void skip_blanks() {
    while (!rest_.empty()) {
      if (static_cast<unsigned char>(rest_[0]) <= ' ' || rest_[0] == '\\') {
        take(1);
      } else if (rest_.starts_with("//")) {
        skip_line_comment();
      } else if (rest_.starts_with("/*")) {
        skip_past("*/");
      } else {
        return;
      }
    }
  }

  // A quote that its line does not close, such as a digit separator, stands for itself.
  size_t literal_size() const {
    for (size_t i = 1; i < rest_.size() && rest_[i] != '\n'; i += rest_[i] == '\\' ? 2 : 1) {
      if (rest_[i] == rest_[0]) return i + 1;
    }
    return 1;
  }

  std::string_view rest_;
};

// Moves past the #else, if the condition that comes next is that nvcc is the compiler.
bool skip_cuda_branch(Tokens& tokens) {
  static const RE2 is_nvcc(R"(\s*(defined)?\s*\(?__CUDACC__\)?\s*)");
  if (!RE2::FullMatch(tokens.line(), is_nvcc)) return false;
  for (std::string_view token; !(token = tokens.next()).empty();) {
    if (token != "#") continue;
    const std::string_view directive = tokens.next();
    if (directive != "include" && directive != "define") return directive == "else";
    if (tokens.line().find('#') != std::string_view::npos) return false;
  }
  return false;
}

// A #define, or with no `macro` an #if or #elif.
struct Directive {
  std::string_view macro;
  std::string_view parameters;  // in their parentheses
  std::string_view body;

  bool has_parameter(std::string_view name) const {
    Tokens tokens(parameters);
    for (std::string_view token; !(token = tokens.next()).empty();) {
      if (token == name) return true;
    }
    return name == "__VA_ARGS__";
  }
};

void add_directives(std::string_view source, std::vector<Directive>& directives) {
  Tokens tokens(source);
  std::string_view before;
  for (std::string_view token; !(token = tokens.next()).empty(); before = token) {
    if (before != "#" || (token != "define" && token != "if" && token != "elif")) continue;
    const std::string_view macro = token == "define" ? tokens.next() : "";
    const std::string_view line = tokens.line();
    const size_t body = !macro.empty() && line.starts_with('(') ? line.find(')') + 1 : 0;
    directives.push_back({macro, line.substr(0, body), line.substr(body)});
  }
}

// Follows macros outwards from __has_include, to what wraps it, and inwards, to what it is given.
class ProbeFinder {
 public:
  explicit ProbeFinder(std::span<const std::string> sources) {
    for (const std::string& source : sources) add_directives(source, directives_);
    for (const Directive& directive : directives_) {
      if (directive.parameters.empty()) constants_.insert(directive.macro);
    }
  }

  std::optional<std::vector<Include>> find() && {
    for (size_t known = 0; known != askers_.size() + operands_.size();) {
      known = askers_.size() + operands_.size();
      probes_.clear();
      for (const Directive& directive : directives_) {
        if (!visit(directive)) return std::nullopt;
      }
    }
    return std::move(probes_);
  }

 private:
  bool visit(const Directive& directive) {
    Tokens tokens(directive.body);
    if (operands_.contains(directive.macro)) return take_operand(tokens, directive, "", true);
    for (std::string_view token; !(token = tokens.next()).empty();) {
      if (!askers_.contains(token)) continue;
      const std::string_view after = Tokens(tokens).next();
      if (after.empty() && !directive.macro.empty()) askers_.insert(directive.macro);
      if (after != "(") continue;
      tokens.next();
      const bool is_expanded = !directive.macro.empty() || !is_probe(token);
      if (!take_operand(tokens, directive, ")", is_expanded)) return false;
    }
    return true;
  }

  // False unless one header name or one identifier comes before `end`.
  bool take_operand(Tokens& tokens, const Directive& within, std::string_view end,
                    bool is_expanded) {
    const Include include = tokens.include();
    if (include.name.find('\\') != std::string::npos) return false;  // quoted for a shell
    if (include.kind == Include::Kind::angled && is_expanded && has_macro(include.name))
      return false;
    if (include.kind != Include::Kind::computed) {
      probes_.push_back(include);
    } else if (const std::string_view name = tokens.next(); within.has_parameter(name)) {
      askers_.insert(within.macro);
    } else if (!name.empty()) {
      operands_.insert(name);
    }
    return tokens.next() == end;
  }

  bool has_macro(std::string_view text) const {
    Tokens tokens(text);
    for (std::string_view token; !(token = tokens.next()).empty();) {
      if (constants_.contains(token)) return true;
    }
    return false;
  }

  std::vector<Directive> directives_;
  std::set<std::string_view> constants_;  // the macros that take no arguments
  std::set<std::string_view> askers_ = {"__has_include", "__has_include_next", "__has_embed"};
  std::set<std::string_view> operands_;
  std::vector<Include> probes_;
};

}  // namespace

std::vector<Include> includes_in(std::string_view source) {
  std::vector<Include> includes;
  Tokens tokens(source);
  std::string_view before;
  std::string_view definition;  // the line of the last #define
  for (std::string_view token; !(token = tokens.next()).empty(); before = token) {
    if (before == "#" && token == "define") {
      definition = tokens.line();
    } else if (before == "#" &&
               (token.starts_with("include") || token == "import" || token == "embed")) {
      includes.push_back(tokens.include());
    } else if (is_probe(token) && !definition.empty() && token.data() <= &definition.back()) {
      includes.push_back({Include::Kind::computed, "", true});
    } else if (token == "(" && is_probe(before)) {
      includes.emplace_back(tokens.include()).is_probe = true;
    }
  }
  return includes;
}

std::optional<std::vector<Include>> probes_in(std::span<const std::string> sources) {
  return ProbeFinder(sources).find();
}

std::string as_definitions(std::span<const std::string> flags) {
  // The -D may be a word of its own, or lie inside a flag for another tool.
  static const RE2 definition(R"((?:^|[\s,=])(?:-D)?(\w+(?:\(.*?\))?)=(.*))");
  std::string text;
  for (const std::string& flag : flags) {
    std::string name;
    std::string body;
    if (RE2::PartialMatch(flag, definition, &name, &body)) {
      text.append("#define ").append(name).append(" ").append(body).append("\n");
    }
  }
  return text;
}

bool has_assembler_include(std::string_view source) {
  static const RE2 hint(R"((?i)[."]inc|incbin)", RE2::Latin1);
  static const RE2 directive(R"((?i)incbin|(^|\W|\\[nt])\.include\s*(\\|"))", RE2::Latin1);
  if (!RE2::PartialMatch(source, hint)) return false;
  // With no comments, and literals joined. In a raw string, the directive is several tokens.
  std::string code;
  Tokens tokens(source);
  for (std::string_view token; !(token = tokens.next()).empty();) {
    if (token.starts_with('"') && code.ends_with("\" ")) {
      code.resize(code.size() - 2);
      token.remove_prefix(1);
    }
    code.append(token).append(token == "." ? "" : " ");
  }
  return RE2::PartialMatch(code, directive);
}

std::vector<Include> leading_includes(std::string_view source) {
  std::vector<Include> includes;
  for (Tokens tokens(source); tokens.next() == "#";) {
    const std::string_view directive = tokens.next();
    if (directive == "include") {
      includes.push_back(tokens.include());
    } else if (directive == "if" || directive == "ifdef") {
      if (!skip_cuda_branch(tokens)) break;
    } else if (directive != "pragma" || tokens.next() != "once") {
      break;
    }
  }
  return includes;
}

void take_used_names(std::string_view source, std::set<std::string, std::less<>>& names,
                     std::set<std::string>& used) {
  Tokens tokens(source);
  for (std::string_view token; !names.empty() && !(token = tokens.next()).empty();) {
    const auto found = names.find(token);
    if (found != names.end()) used.insert(std::move(names.extract(found).value()));
  }
}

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
