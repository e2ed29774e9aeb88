#include "aot/cache/includes.h"

#include <re2/re2.h>

#include "support/host/regex.h"

namespace aot {
namespace {

// Moves past the #else, if the condition that comes next is that nvcc is the compiler.
bool skip_cuda_branch(Tokens& tokens) {
  static const RE2 is_nvcc(R"(\s*(defined)?\s*\(?__CUDACC__\)?\s*)");
  if (!RE2::FullMatch(kb::piece(tokens.line()), is_nvcc)) return false;
  for (std::string_view token; !(token = tokens.next()).empty();) {
    if (token != "#") continue;
    const std::string_view directive = tokens.next();
    if (directive != "include" && directive != "define") return directive == "else";
    if (tokens.line().find('#') != std::string_view::npos) return false;
  }
  return false;
}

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
      Include& include = includes.emplace_back(tokens.include());
      // Its file is not among the line markers, which is all that some compilers give.
      include.is_probe = token == "embed" && include.kind != Include::Kind::computed;
    } else if (is_probe(token) && !definition.empty() && token.data() <= &definition.back()) {
      includes.push_back({Include::Kind::computed, "", true});
    } else if (token == "(" && is_probe(before)) {
      includes.emplace_back(tokens.include()).is_probe = true;
    }
  }
  return includes;
}

bool has_assembler_include(std::string_view source) {
  static const RE2 hint(R"((?i)[."]inc|incbin)", RE2::Latin1);
  static const RE2 directive(R"((?i)incbin|(^|\W|\\[nt])\.include\s*(\\|"))", RE2::Latin1);
  if (!RE2::PartialMatch(kb::piece(source), hint)) return false;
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

}  // namespace aot
