#include "aot/manifest/expression.h"

#include <algorithm>
#include <array>
#include <utility>
#include <variant>

#include <fmt/core.h>
#include <re2/re2.h>

#include "loader/format/model/schema.h"
#include "support/error.h"
#include "support/host/identifier.h"
#include "support/text.h"

namespace aot {
namespace {

using Node = Expression::Node;
using Symbols = std::initializer_list<std::string_view>;

constexpr size_t max_formula_size = 1000;  // which also bounds the recursion
constexpr std::array<std::pair<std::string_view, size_t>, 4> functions = {
    {{"ceil_div", 2}, {"min", 2}, {"max", 2}, {"if", 3}}};

class Parser {
 public:
  Parser(const std::string& text, std::set<std::string>& names) : names_(names) {
    static const RE2 token(R"(\s*(\w+|'[^']*'|[<>=!]=|&&|\|\||\S))");
    re2::StringPiece rest(text);
    for (std::string word; RE2::Consume(&rest, token, &word);) tokens_.push_back(word);
    tokens_.emplace_back();
  }

  Node whole() {
    Node node = either();
    if (!next().empty()) refuse("an operator");
    return node;
  }

 private:
  const std::string& next() const { return tokens_[position_]; }
  bool is_at(Symbols symbols) const { return std::ranges::count(symbols, next()) != 0; }
  std::string take() { return tokens_[position_++]; }

  [[noreturn]] void refuse(std::string_view wanted) const {
    throw kb::Error(fmt::format("expected {}, and found {}", wanted,
                                next().empty() ? "the end" : kb::quote(next())));
  }

  void expect(std::string_view symbol) {
    if (next() != symbol) refuse(kb::quote(symbol));
    take();
  }

  Node series(Symbols symbols, Node (Parser::*operand)()) {
    Node node = (this->*operand)();
    while (is_at(symbols)) {
      Node joined = {take()};
      joined.operands.push_back(std::move(node));
      joined.operands.push_back((this->*operand)());
      node = std::move(joined);
    }
    return node;
  }

  Node either() { return series({"or"}, &Parser::both); }
  Node both() { return series({"and"}, &Parser::negation); }
  Node negation() { return is_at({"not"}) ? Node{take(), "", {negation()}} : comparison(); }
  Node sum() { return series({"+", "-"}, &Parser::product); }
  Node product() { return series({"*", "/", "%"}, &Parser::primary); }

  // As in Python, 1 <= M <= 9 makes two comparisons. Operands and operators alternate in the node.
  Node comparison() {
    Node chain = {"compare"};
    chain.operands.push_back(sum());
    while (is_at({"<", "<=", ">", ">=", "==", "!="})) {
      chain.operands.push_back({take()});
      chain.operands.push_back(sum());
    }
    return chain.operands.size() == 1 ? std::move(chain.operands.front()) : std::move(chain);
  }

  Node primary() {
    if (is_at({"-"})) return {take(), "", {{"literal", "0"}, primary()}};
    if (is_at({"("})) {
      take();
      Node inner = either();
      expect(")");
      return inner;
    }
    if (next().size() > 1 && next().starts_with('\'')) {
      const std::string quoted = take();
      return {"literal", quoted.substr(1, quoted.size() - 2)};
    }
    if (kb::parse_key_number(next())) return {"literal", take()};
    if (!kb::is_identifier(next()) || is_at({"and", "or", "not"})) refuse("a number or a name");
    const std::string name = take();
    if (is_at({"("})) return call(name);
    names_.insert(name);
    return {"name", name};
  }

  Node call(const std::string& name) {
    const auto* const function =
        std::ranges::find(functions, name, &std::pair<std::string_view, size_t>::first);
    if (function == functions.end()) {
      throw kb::Error("there is no function " + kb::quote(name) + ", only ceil_div, min, max, if");
    }
    Node node = {name};
    for (size_t i = 0; i < function->second; ++i) {
      expect(i == 0 ? "(" : ",");
      node.operands.push_back(either());
    }
    expect(")");
    return node;
  }

  std::vector<std::string> tokens_;  // the last is empty
  size_t position_ = 0;
  std::set<std::string>& names_;
};

// Division rounds down, as Python's does.
int64_t calculate(std::string_view symbol, int64_t left, int64_t right) {
  if (symbol == "min") return std::min(left, right);
  if (symbol == "max") return std::max(left, right);
  __int128 result = left;
  if (symbol == "+") {
    result += right;
  } else if (symbol == "-") {
    result -= right;
  } else if (symbol == "*") {
    result *= right;
  } else {
    if (right == 0) throw kb::Error("it divides by zero");
    const bool is_exact = result % right == 0;
    const __int128 floor = result / right - (!is_exact && (left < 0) != (right < 0) ? 1 : 0);
    result = symbol == "%" ? left - floor * right : floor + (symbol == "/" || is_exact ? 0 : 1);
  }
  if (result != static_cast<int64_t>(result)) throw kb::Error("it overflows 64 bits");
  return static_cast<int64_t>(result);
}

struct Evaluator {
  using Value = std::variant<int64_t, std::string_view>;

  Value value(const Node& node) const {
    const std::vector<Node>& of = node.operands;
    if (of.empty()) {
      const std::string& text = node.symbol == "name" ? value_in(scope, node.text, "") : node.text;
      const std::optional<int64_t> integer = kb::parse_key_number(text);
      return integer ? Value(*integer) : Value(text);
    }
    if (node.symbol == "if") return value(of[holds(of[0]) ? 1 : 2]);
    if (node.symbol == "or") return int64_t{holds(of[0]) || holds(of[1])};
    if (node.symbol == "and") return int64_t{holds(of[0]) && holds(of[1])};
    if (node.symbol == "not") return int64_t{!holds(of[0])};
    if (node.symbol != "compare") return calculate(node.symbol, number(of[0]), number(of[1]));
    Value left = value(of[0]);
    for (size_t i = 1; i < of.size(); i += 2) {
      const Value right = value(of[i + 1]);
      if (!compare(of[i].symbol, std::exchange(left, right), right)) return 0;
    }
    return 1;
  }

  static int64_t as_number(const Value& value) {
    if (const auto* const integer = std::get_if<int64_t>(&value)) return *integer;
    throw kb::Error(kb::quote(std::get<std::string_view>(value)) + " is not an integer");
  }

  static bool compare(std::string_view symbol, const Value& left, const Value& right) {
    if (symbol == "==" || symbol == "!=") return (left == right) == (symbol == "==");
    if (as_number(left) == as_number(right)) return symbol.ends_with('=');
    return (left < right) == symbol.starts_with('<');
  }

  int64_t number(const Node& node) const { return as_number(value(node)); }
  bool holds(const Node& node) const { return number(node) != 0; }

  const Scope& scope;
};

}  // namespace

const std::string& value_in(const Scope& scope, const std::string& name, const std::string& place) {
  if (const auto found = scope.find(name); found != scope.end()) return found->second;
  throw kb::Error(place, fmt::format("{} has no value; the names here are {}", kb::quote(name),
                                     kb::join(scope, ", ", &Scope::value_type::first)));
}

Expression::Expression(const TomlValue& value) : text_(value.any_scalar()), place_(value.place) {
  if (text_.size() > max_formula_size) {
    value.refuse(fmt::format("a formula may have at most {} characters", max_formula_size));
  }
  try {
    root_ = Parser(text_, names_).whole();
  } catch (const kb::Error& error) {
    value.refuse(fmt::format("in {}: {}", kb::quote(text_), error.cause()));
  }
}

int64_t Expression::evaluate(const Scope& scope) const {
  try {
    return Evaluator{scope}.number(root_);
  } catch (const kb::Error& error) {
    throw kb::Error(place_, fmt::format("in {}: {}", kb::quote(text_), error.cause()));
  }
}

std::vector<Expression> expressions_in(const TomlValue& table, std::string_view key) {
  const TomlValue* const value = table.find(key);
  if (value == nullptr) return {};
  if (value->kind != TomlValue::Kind::list) return {Expression(*value)};
  return {value->children.begin(), value->children.end()};
}

}  // namespace aot
