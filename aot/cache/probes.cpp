#include "aot/cache/probes.h"

#include <set>

#include <re2/re2.h>

namespace aot {
namespace {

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

}  // namespace aot
