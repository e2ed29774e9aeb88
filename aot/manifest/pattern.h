// Text of the manifest with {placeholders}, and the rules that keep what fills them from becoming
// code, a path or an option.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace aot {

class Pattern {
 public:
  // Where the filled text goes, which decides what a value may hold.
  enum class Use { text, code, path, argument };
  using Values = std::function<std::string(const std::string& name)>;
  // For some placeholders, the text that each value stands for. It is the manifest's own.
  using Maps = std::map<std::string, std::map<std::string, std::string>>;

  Pattern() = default;
  // Braces around anything but a name are plain text, and "{{x}}" gives "{x}".
  Pattern(std::string_view text, Use use, std::string place);

  bool empty() const { return names_.empty() && literals_.front().empty(); }
  const std::vector<std::string>& names() const { return names_; }
  const std::string& place() const { return place_; }

  // Throws an Error, with no place, if a value is unfit for the use or not in its map.
  std::string fill(const Values& values, const Maps& maps = {}) const;

 private:
  std::vector<std::string> literals_ = {""};  // before, between and after the names
  std::vector<std::string> names_;
  Use use_ = Use::text;
  std::string place_;
};

}  // namespace aot
