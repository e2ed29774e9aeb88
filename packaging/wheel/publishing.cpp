#include "packaging/wheel/publishing.h"

#include <filesystem>

#include <fmt/core.h>
#include <re2/re2.h>

#include "loader/format/model/object_name.h"
#include "support/error.h"
#include "support/host/regex.h"
#include "support/mapped_file.h"
#include "support/text.h"
#include "support/utf8.h"

namespace packaging {
namespace {

constexpr size_t longest_field = 2000;
constexpr size_t largest_license = size_t{16} << 20;

bool matches(std::string_view text, const std::string& pattern) {
  return text.size() <= longest_field && RE2::FullMatch(kb::piece(text), pattern);
}

bool has_paired_brackets(std::string_view text) {
  int depth = 0;
  for (const char c : text) {
    if (c == '(') ++depth;
    if (c == ')' && --depth < 0) return false;
  }
  return depth == 0;
}

}  // namespace

void Publishing::set_license(const std::string& expression) {
  const std::string term = R"([( ]*[A-Za-z0-9.-]+\+?(?: +(?i:WITH) +[A-Za-z0-9.-]+)?[) ]*)";
  if (!matches(expression, fmt::format("{0}(?: (?i:AND|OR) {0})*", term)) ||
      !has_paired_brackets(expression)) {
    throw kb::Error(kb::quote(expression) +
                    " is not an SPDX licence expression, such as MIT or \"MIT AND Apache-2.0\"");
  }
  license_ = kb::trim(expression);
}

void Publishing::add_license_file(const std::string& path) {
  const kb::MappedFile file(path);
  if (file.bytes().size() > largest_license)
    throw kb::Error(path, fmt::format("the limit for a licence is {} MiB", largest_license >> 20));
  if (!kb::is_utf8(file.bytes())) throw kb::Error(path, "a licence file must be UTF-8 text");
  // The folders tell one project's LICENSE from another's.
  const std::filesystem::path normal = std::filesystem::path(path).lexically_normal();
  const std::string name = kb::object_name_fault(normal.native()) ? normal.filename() : normal;
  if (!matches(name, R"([^\pC\\*]+)") || kb::trim(name) != name || kb::mentions(name, ".."))
    throw kb::Error(path, "this name cannot stand in a wheel's metadata");
  if (license_files_.try_emplace(name, file.bytes()).first->second != file.bytes())
    throw kb::Error(path, "another licence file is also named " + kb::quote(name));
}

void Publishing::add_url(const std::string& text) {
  static const RE2 parts(R"( *(?:([^\pC\p{Zl}\p{Zp},=:]{1,32}?) *= *)?(https?://[!-~]+) *)");
  std::string label;
  std::string url;
  if (text.size() > longest_field || !RE2::FullMatch(text, parts, &label, &url)) {
    throw kb::Error(kb::quote(text) +
                    " is not LABEL=URL, such as Source=https://example.com/kernels, with a label "
                    "of up to 32 letters and no comma");
  }
  if (label.empty()) label = "Homepage";
  if (urls_.try_emplace(label, url).first->second != url)
    throw kb::Error("two URLs have the label " + kb::quote(label));
}

void Publishing::add_requirement(const std::string& requirement) {
  const std::string version = "v?[0-9]+(?:![0-9]+)?";
  const std::string rest = "(?:[._-]?[A-Za-z0-9]+)*";
  const std::string bound = fmt::format(
      R"( *(?:[<>]=? *{0}{1}|~= *{0}\.[0-9]{1}|[=!]= *{0}{1}(?:\.\*|\+[A-Za-z0-9.]+)?) *)", version,
      rest);
  const std::string test =
      R"([( ]*[a-z_]+ *(?:[<>]=?|[=!~]=| in| not in) *(?:'[ -&(-~]*'|"[ !#-~]*")[) ]*)";
  const std::string pattern = fmt::format(
      R"( *{0} *(?:\[ *{0}(?: *, *{0})* *\] *)?(?:{1}(?:,{1})*)?(?:;{2}(?:(?:and|or) {2})*)?)",
      "[A-Za-z0-9](?:[A-Za-z0-9._-]*[A-Za-z0-9])?", bound, test);
  if (!matches(requirement, pattern)) {
    throw kb::Error(kb::quote(requirement) +
                    " is not a requirement, such as kbundle or \"torch>=2.4\"");
  }
  requirements_.emplace_back(kb::trim(requirement));
}

std::string Publishing::fields(bool needs_newer_loader) const {
  std::string text = license_.empty() ? "" : "License-Expression: " + license_ + "\n";
  for (const auto& [name, contents] : license_files_) text += "License-File: " + name + "\n";
  for (const auto& [label, url] : urls_) text += fmt::format("Project-URL: {}, {}\n", label, url);
  for (const std::string& requirement : requirements_)
    text += "Requires-Dist: " + requirement + "\n";
  if (needs_newer_loader) text += "Requires-Dist: kbundle>=0.2.0\n";
  return text;
}

}  // namespace packaging
