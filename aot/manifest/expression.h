// A manifest's integer formulas, such as "ceil_div(N, tile)" and "tile <= 2 * N or tile == 16".
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "aot/manifest/toml.h"

namespace aot {

// What each name stands for. A value that reads as an integer, true or false is a number.
using Scope = std::map<std::string, std::string>;

// Throws an Error at `place` if the scope lacks the name.
const std::string& value_in(const Scope& scope, const std::string& name, const std::string& place);

// Both calls throw an Error at the formula's place.
class Expression {
 public:
  struct Node {
    std::string symbol;  // an operator or a function, or else "name" or "literal"
    std::string text;
    std::vector<Node> operands;
  };

  explicit Expression(const TomlValue& value);  // an integer, or a formula in quotes

  int64_t evaluate(const Scope& scope) const;

  const std::string& text() const { return text_; }
  const std::string& place() const { return place_; }
  const std::set<std::string>& names() const { return names_; }

 private:
  std::string text_;
  std::string place_;
  std::set<std::string> names_;
  Node root_;
};

// One, or a list of them. An absent key gives none.
std::vector<Expression> expressions_in(const TomlValue& table, std::string_view key);

}  // namespace aot
