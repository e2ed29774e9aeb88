#include "aot/cc/source/paths_in_code.h"

#include <cstring>
#include <map>
#include <set>
#include <unordered_set>
#include <utility>

#include "aot/cache/tokens.h"

namespace aot::cc {
namespace {

using Names = std::vector<std::string>;

// Learns what each name before a parenthesis was declared as.
class Functions {
 public:
  void see(std::string_view two_before, std::string_view before, std::string_view token) {
    if (token == "constexpr" || token == "consteval" || token == "device" || token == "global") {
      is_special_ = true;
    } else if (token == ";" || token == "{") {
      is_special_ = false;
    } else if (token == "(" && is_special_) {
      special_.insert(before);
    } else if (token == "(" && two_before == "void") {
      procedures_.insert(before);
    }
  }

  bool only_reports(std::string_view name) const {
    return name == "printf" || name == "fprintf" || name == "snprintf" || name == "__assert_fail" ||
           (procedures_.contains(name) && !special_.contains(name));
  }

 private:
  bool is_special_ = false;
  std::unordered_set<std::string_view> special_;  // they may run on the device, or in the compiler
  std::unordered_set<std::string_view> procedures_;
};

}  // namespace

Names folders_named_in(std::string_view bytes, const Names& folders) {
  Names named;
  std::ranges::copy_if(folders, std::back_inserter(named), [&](const std::string& folder) {
    return memmem(bytes.data(), bytes.size(), folder.data(), folder.size()) != nullptr;
  });
  return named;
}

Names folders_that_device_code_may_use(std::string_view code, Names folders) {
  folders = folders_named_in(code, folders);
  if (folders.empty()) return {};
  // By the function that is given the path, which is empty if there is none.
  std::map<std::string_view, std::set<std::string>> uses;
  Functions functions;
  std::vector<std::string_view> callees = {""};  // for each open bracket
  std::string_view two_before;
  std::string_view before;
  Tokens tokens(code);
  for (std::string_view token; !(token = tokens.next()).empty();) {
    const bool starts_argument = before == "(" || before == "," || before == "{";
    functions.see(two_before, before, token);
    if (token == "(") callees.push_back(before);
    if (token == "{") callees.push_back(starts_argument ? callees.back() : "");
    if ((token == ")" || token == "}") && callees.size() > 1) callees.pop_back();
    if (token.starts_with('"')) {
      std::string text(token);
      while (Tokens(tokens).next().starts_with('"')) text += tokens.next();
      const std::string_view after = Tokens(tokens).next();
      const bool is_argument = starts_argument && (after == "," || after == ")" || after == "}");
      const bool is_streamed = two_before == "<" && before == "<" && (after == "<" || after == ";");
      if (!is_streamed) {
        for (std::string& folder : folders_named_in(text, folders))
          uses[is_argument ? callees.back() : ""].insert(std::move(folder));
      }
    }
    two_before = std::exchange(before, token);
  }
  std::set<std::string> used;
  for (auto& [callee, named] : uses) {
    if (!functions.only_reports(callee)) used.merge(named);
  }
  return {used.begin(), used.end()};
}

}  // namespace aot::cc
