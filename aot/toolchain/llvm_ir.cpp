#include "aot/toolchain/llvm_ir.h"

#include <map>

#include <fmt/core.h>
#include <re2/re2.h>

#include "support/host/regex.h"
#include "support/text.h"

namespace aot {
namespace {

using Names = std::set<std::string>;

const RE2& global_name() {
  static const RE2 name(R"re(@("[^"]*"|[-\w$.]+))re", RE2::Latin1);
  return name;
}

std::vector<std::string> all_matches(std::string_view text, const RE2& pattern) {
  std::vector<std::string> matches;
  re2::StringPiece rest = kb::piece(text);
  for (std::string match; RE2::FindAndConsume(&rest, pattern, &match);) {
    if (!match.empty()) matches.push_back(match);
  }
  return matches;
}

// Empty unless the line starts a global.
std::string defined_by(std::string_view line) {
  std::string name;
  if (line.starts_with('@') || line.starts_with("define ")) {
    RE2::PartialMatch(kb::piece(line), global_name(), &name);
  }
  return name;
}

bool is_used_list(std::string_view name) {
  return name == "llvm.used" || name == "llvm.compiler.used";
}

// Assembly names a global with no @.
std::vector<std::string> references(std::string_view line) {
  static const RE2 word(R"(\\\w\w|([A-Za-z_][\w$.]*))", RE2::Latin1);
  std::vector<std::string> names = all_matches(line, global_name());
  if (line.find(" asm ") != std::string_view::npos) {
    std::ranges::move(all_matches(line, word), std::back_inserter(names));
  }
  return names;
}

// The runtime and the back end find these by name or by section.
bool is_root(const std::string& name, std::string_view head) {
  static const RE2 local(R"(^@.*? = (private|internal) )", RE2::Latin1);
  if (!head.starts_with('@') || is_used_list(name)) return false;
  return name.starts_with("llvm.") || head.find(", section \"") != std::string_view::npos ||
         (name.starts_with("__") && !RE2::PartialMatch(kb::piece(head), local));
}

Names reachable(const std::vector<std::string_view>& lines, const Names& kernels) {
  std::multimap<std::string, std::string> edges;
  std::vector<std::string> pending(kernels.begin(), kernels.end());
  pending.emplace_back();  // stands for the module's own assembly
  std::string owner;
  for (const std::string_view line : lines) {
    if (line.starts_with("module asm") || !defined_by(line).empty()) {
      owner = defined_by(line);
      if (is_root(owner, line)) pending.push_back(owner);
      edges.emplace(owner, owner + ".managed");  // a managed variable's storage
    } else if (!line.starts_with("  ") || line.starts_with("  uselistorder")) {
      continue;
    }
    for (std::string& name : references(line)) edges.emplace(owner, std::move(name));
  }
  Names found;
  while (!pending.empty()) {
    const std::string name = std::move(pending.back());
    pending.pop_back();
    if (!found.insert(name).second) continue;
    const auto [first, last] = edges.equal_range(name);
    for (auto edge = first; edge != last; ++edge) pending.push_back(edge->second);
  }
  return found;
}

std::string internalized(std::string_view line) {
  static const RE2 kept(R"(^(define|@"[^"]*" =|@\S+ =) (private|internal|external|extern_weak) )",
                        RE2::Latin1);
  static const RE2 linkage(
      R"(^(define|@"[^"]*" =|@\S+ =) ((available_externally|linkonce|linkonce_odr|weak|weak_odr|common) )?)"
      "(dso_local )?((hidden|protected) )?",
      RE2::Latin1);
  std::string text(line);
  if (!RE2::PartialMatch(text, kept)) RE2::Replace(&text, linkage, "\\1 internal ");
  return text;
}

// Empty if no entry is left. Those that go are added to `dropped`.
std::string filtered_list(std::string_view line, const Names& live, Names& dropped) {
  static const RE2 list(R"((.*)\[\d+ x (ptr[^\]]*)\] \[(.*)\](.*))", RE2::Latin1);
  std::string front;
  std::string type;
  std::string entries;
  std::string back;
  if (!RE2::FullMatch(kb::piece(line), list, &front, &type, &entries, &back))
    return std::string(line);
  std::vector<std::string_view> kept = kb::split(entries, ",");
  std::erase_if(kept, [&](std::string_view entry) {
    std::string name;
    if (!RE2::PartialMatch(kb::piece(entry), global_name(), &name) || live.contains(name))
      return false;
    dropped.insert(name);
    return true;
  });
  if (kept.empty()) return "";
  return fmt::format("{}[{} x {}] [{}]{}", front, kept.size(), type, kb::join(kept, ","), back);
}

}  // namespace

std::vector<std::string> kernels_in_ir(std::string_view module) {
  std::vector<std::string> kernels;
  for (const std::string_view line : kb::split(module, "\n")) {
    if (line.starts_with("define ") && line.find(" amdgpu_kernel ") < line.find('@')) {
      kernels.push_back(defined_by(line));
    }
  }
  std::ranges::sort(kernels);
  return kernels;
}

std::string internalize_all_but(std::string_view module, const Names& kernels) {
  const std::vector<std::string_view> lines = kb::split(module, "\n");
  const Names live = reachable(lines, kernels);
  Names unlisted;  // they lose a use, so the recorded order of their uses no longer fits
  std::string edited;
  for (const std::string_view line : lines) {
    const std::string name = defined_by(line);
    if (is_used_list(name)) {
      edited += filtered_list(line, live, unlisted);
    } else if (!name.empty() && !live.contains(name)) {
      edited += internalized(line);
    } else if (!kb::trim(line).starts_with("uselistorder") ||
               std::ranges::none_of(references(line),
                                    [&](const auto& used) { return unlisted.contains(used); })) {
      edited += line;
    }
    edited += '\n';
  }
  return edited;
}

}  // namespace aot
