// The grammar is that of the Itanium C++ ABI. Lambdas, local classes and most expressions are left
// out. The C++ runtime's own demangler is no help: older ones misread _Float16 and __bf16.
#include "loader/gpu/mangling.h"

#include <array>
#include <optional>

#include "support/text.h"

namespace kb {
namespace {

using std::string_view;

bool take(string_view& text, string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

string_view take_first(string_view& text, size_t count) {
  const string_view first = text.substr(0, count);
  text.remove_prefix(first.size());
  return first;
}

string_view take_all_of(string_view& text, string_view characters) {
  return take_first(text, text.find_first_not_of(characters));
}

constexpr string_view digits = "0123456789";

// A length, and then that many characters. An L before it marks internal linkage.
std::optional<string_view> take_identifier(string_view& text) {
  take(text, "L");
  const size_t size = parse_integer<size_t>(take_all_of(text, digits)).value_or(0);
  if (size == 0 || size > text.size()) return std::nullopt;
  return take_first(text, size);
}

// An unnamed namespace, and the one in which nvcc puts what is static.
bool is_hidden_scope(string_view name) {
  return name.starts_with("_GLOBAL__N_") || name.starts_with("_INTERNAL_");
}

struct BuiltIn {
  char code;
  kb_type kind;
  uint32_t size;
  string_view name;
};

constexpr auto built_ins = std::to_array<BuiltIn>({
    {'b', KB_TYPE_INTEGER, 1, "bool"},
    {'c', KB_TYPE_INTEGER, 1, "char"},
    {'a', KB_TYPE_INTEGER, 1, "signed char"},
    {'h', KB_TYPE_INTEGER, 1, "unsigned char"},
    {'s', KB_TYPE_INTEGER, 2, "short"},
    {'t', KB_TYPE_INTEGER, 2, "unsigned short"},
    {'i', KB_TYPE_INTEGER, 4, "int"},
    {'j', KB_TYPE_INTEGER, 4, "unsigned int"},
    {'w', KB_TYPE_INTEGER, 4, "wchar_t"},
    {'l', KB_TYPE_INTEGER, 8, "long"},
    {'m', KB_TYPE_INTEGER, 8, "unsigned long"},
    {'x', KB_TYPE_INTEGER, 8, "long long"},
    {'y', KB_TYPE_INTEGER, 8, "unsigned long long"},
    {'n', KB_TYPE_INTEGER, 16, ""},
    {'o', KB_TYPE_INTEGER, 16, ""},
    {'f', KB_TYPE_FLOAT, 4, "float"},
    {'d', KB_TYPE_FLOAT, 8, "double"},
    {'v', KB_TYPE_UNKNOWN, 0, ""},
    {'e', KB_TYPE_UNKNOWN, 0, ""},
    {'g', KB_TYPE_UNKNOWN, 0, ""},
});

enum Qualifier : uint8_t { const_bit = 1, volatile_bit = 2 };

// Some base, behind any number of pointers.
struct Type {
  const BuiltIn* built_in = nullptr;         // the base, if it is one
  std::optional<size_t> template_parameter;  // the same
  size_t pointers = 0;
  uint8_t qualifiers = 0;
  uint8_t pointee_qualifiers = 0;
  bool is_unknown_pack = false;  // it stands for a number of parameters that the name does not tell

  Type pointer() const { return {built_in, template_parameter, pointers + 1, 0, qualifiers}; }

  // With a template's argument for the base.
  Type over(Type base) const {
    if (pointers == 0) return base;
    if (pointers == 1) base.qualifiers |= pointee_qualifiers;
    return pointers == 1 ? base.pointer() : *this;
  }

  bool agrees_with(const kb_parameter& parameter) const {
    const uint32_t size = pointers != 0 ? 8 : built_in != nullptr ? built_in->size : 0;
    return !is_unknown_pack && (size == 0 || size == parameter.size);
  }

  ParameterType summary() const {
    const string_view number = built_in != nullptr && pointers <= 1 ? built_in->name : "";
    if (pointers == 0) return {built_in != nullptr ? built_in->kind : KB_TYPE_UNKNOWN, number};
    return {KB_TYPE_POINTER, number, (pointee_qualifiers & const_bit) != 0,
            (pointee_qualifiers & volatile_bit) != 0};
  }
};
using Types = std::vector<Type>;

// Each method reads one production. A later part of a name may refer to an earlier one by its
// number, so every part that can be referred to is counted, even where its meaning is of no use.
class FunctionName {
 public:
  explicit FunctionName(string_view symbol) : rest_(symbol) {}

  std::optional<Types> parameters(size_t limit) {
    if (!take(rest_, "_Z")) return std::nullopt;
    const std::vector<Types> arguments = name();
    if (!has_failed_) name_words_ = words_;
    if (!arguments.empty()) type();  // only a template's name has its result
    Types found;
    if (rest_ == "v") return found;
    while (!rest_.empty() && found.size() <= limit) {
      const Type parameter = type();
      if (!parameter.template_parameter) {
        found.push_back(parameter);
      } else if (*parameter.template_parameter < arguments.size()) {
        for (const Type& each : arguments[*parameter.template_parameter]) {
          found.push_back(parameter.over(each));
        }
      } else {
        give_up();
      }
    }
    return has_failed_ ? std::nullopt : std::optional(found);
  }

  // After parameters().
  const std::vector<string_view>& words() const { return name_words_; }

 private:
  static constexpr int max_depth = 64;

  struct Nested {
    explicit Nested(FunctionName& reader) : depth(++reader.depth_) {
      if (depth > max_depth) reader.give_up();
    }
    ~Nested() { --depth; }
    int& depth;
  };

  // With nothing left to read, every method returns at once.
  Type give_up() {
    has_failed_ = true;
    rest_ = {};
    return {};
  }

  void expect(string_view text) {
    if (!take(rest_, text)) give_up();
  }

  bool has_more_before_end() {
    if (rest_.empty()) give_up();
    return !has_failed_ && !take(rest_, "E");
  }

  Type remember(Type type) { return substitutions_.emplace_back(type); }

  // "_" is the first, and "0_" the second.
  size_t position(int base) {
    const string_view number =
        take_all_of(rest_, string_view("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ").substr(0, base));
    expect("_");
    if (number.empty()) return 0;
    return size_t{parse_integer<uint32_t>(number, base).value_or(UINT32_MAX)} + 1;
  }

  // After its S.
  Type substitution() {
    if (rest_.find_first_of("absiod") == 0) return take_first(rest_, 1), Type{};  // of std
    const size_t index = position(36);
    return index < substitutions_.size() ? substitutions_[index] : give_up();
  }

  void identifier() {
    do {
      const std::optional<string_view> word = take_identifier(rest_);
      if (!word) give_up();
      if (word && !is_hidden_scope(*word)) words_.push_back(*word);
    } while (take(rest_, "B"));  // an ABI tag
  }

  // Gives the template arguments that end it. The whole name is not remembered, only its prefixes.
  std::vector<Types> name() {
    if (!take(rest_, "N")) {
      take(rest_, "St");
      identifier();
      if (!take(rest_, "I")) return {};
      remember({});
      return template_arguments();
    }
    std::vector<Types> arguments;
    while (has_more_before_end()) {
      arguments.clear();
      if (take(rest_, "St")) continue;
      if (take(rest_, "S")) {
        substitution();
        continue;
      }
      if (take(rest_, "I")) {
        arguments = template_arguments();
      } else if (take(rest_, "T")) {
        remember({.template_parameter = position(10)});
        continue;
      } else {
        identifier();
      }
      if (!rest_.starts_with('E')) remember({});
    }
    return arguments;
  }

  // After their I. A pack has any number of types, and every other argument one.
  std::vector<Types> template_arguments() {
    std::vector<Types> arguments;
    while (has_more_before_end()) arguments.push_back(template_argument());
    return arguments;
  }

  Types template_argument() {
    const Nested nested(*this);
    if (take(rest_, "Tn")) skip_type();  // the declaration of the parameter that it is for
    if (take(rest_, "J")) {
      Types pack;
      while (has_more_before_end()) {
        for (const Type& each : template_argument()) pack.push_back(each);
      }
      return pack;
    }
    if (take(rest_, "X")) {
      expression();
      expect("E");
    } else if (rest_.starts_with('L')) {
      expression();
    } else {
      return {type()};
    }
    return {Type{}};
  }

  // Literals, template parameters and arithmetic on them, as in Array<T, 2 * N>.
  void expression() {
    const Nested nested(*this);
    if (take(rest_, "T")) {
      position(10);
    } else if (take(rest_, "L")) {
      skip_type();
      words_.push_back(take_all_of(rest_, "n0123456789abcdef"));
      expect("E");
    } else {
      static constexpr std::array<string_view, 18> binary_operators = {
          "pl", "mi", "ml", "dv", "rm", "an", "or", "eo", "ls",
          "rs", "eq", "ne", "lt", "gt", "le", "ge", "aa", "oo"};
      const string_view code = take_first(rest_, 2);
      const bool is_binary = std::ranges::count(binary_operators, code) != 0;
      if (!is_binary && code != "nt" && code != "ng") give_up();
      if (!has_failed_) expression();
      if (!has_failed_ && is_binary) expression();
    }
  }

  // After its D.
  Type extended_type() {
    if (take(rest_, "p")) {
      const Type pattern = type();
      return pattern.template_parameter ? remember(pattern) : remember({.is_unknown_pack = true});
    }
    if (take(rest_, "v")) return array();
    if (take(rest_, "F")) {  // _Float16, __bf16 and the like
      const string_view bits = take_all_of(rest_, digits);
      const bool is_brain_float = take(rest_, "b");
      if (!is_brain_float) expect("_");
      words_.insert(words_.end(), {is_brain_float ? "bfloat" : "float", bits});
      return {};
    }
    return take_first(rest_, 1).find_first_of("ahinsu") == 0 ? Type{} : give_up();
  }

  // After its A, or a vector's Dv.
  Type array() {
    if (take_all_of(rest_, digits).empty() && !rest_.starts_with('_')) expression();
    expect("_");
    type();
    return remember({});
  }

  // A substitution or a template parameter may be a template itself.
  Type or_its_instance(Type found) {
    if (!take(rest_, "I")) return found;
    template_arguments();
    return remember({});
  }

  Type type() {
    const Nested nested(*this);
    if (rest_.empty()) return give_up();
    if (const auto* found = std::ranges::find(built_ins, rest_.front(), &BuiltIn::code);
        found != built_ins.end()) {
      rest_.remove_prefix(1);
      words_.push_back(found->name);
      return {found};
    }
    if (const string_view marks = take_all_of(rest_, "rVK"); !marks.empty()) {
      Type qualified = type();
      if (mentions(marks, "K")) qualified.qualifiers |= const_bit;
      if (mentions(marks, "V")) qualified.qualifiers |= volatile_bit;
      return remember(qualified);
    }
    if (take(rest_, "P") || take(rest_, "R") || take(rest_, "O")) return remember(type().pointer());
    if (take(rest_, "D")) return extended_type();
    if (take(rest_, "A")) return array();
    if (take(rest_, "T")) return or_its_instance(remember({.template_parameter = position(10)}));
    if (!rest_.starts_with("St") && take(rest_, "S")) return or_its_instance(substitution());
    if (take(rest_, "F")) {
      while (has_more_before_end()) type();
    } else {
      name();
    }
    return remember({});
  }

  void skip_type() {
    const size_t count = words_.size();
    type();
    words_.resize(count);
  }

  string_view rest_;
  Types substitutions_;
  std::vector<string_view> words_, name_words_;
  int depth_ = 0;
  bool has_failed_ = false;
};

}  // namespace

std::string source_name(string_view symbol) {
  // With relocatable device code, clang exports a static variable under a suffix.
  string_view rest = symbol.substr(0, symbol.find(".static."));
  if (!take(rest, "_Z")) return std::string(rest);
  const bool is_nested = take(rest, "N");
  std::vector<string_view> parts;
  while (rest != (is_nested ? "E" : "")) {
    const std::optional<string_view> part = take_identifier(rest);
    if (!part) return std::string(symbol);
    if (!is_hidden_scope(*part)) parts.push_back(*part);
  }
  return join(parts, "::");
}

Prototype read_prototype(const Signature& kernel) {
  const std::vector<kb_parameter>& parameters = kernel.parameters;
  FunctionName name(kernel.symbol);
  const std::optional<Types> named = name.parameters(parameters.size());
  const bool is_trusted = named && std::ranges::equal(*named, parameters, &Type::agrees_with);
  Prototype prototype = {name.words(), std::vector<ParameterType>(parameters.size())};
  if (prototype.words.empty()) prototype.words = {kernel.symbol};
  for (size_t i = 0; i < parameters.size(); ++i) {
    ParameterType& type = prototype.parameters[i];
    if (is_trusted) type = (*named)[i].summary();
    if (parameters[i].kind == KB_PARAMETER_POINTER && type.kind != KB_TYPE_POINTER) {
      type = {.kind = KB_TYPE_POINTER, .is_const = true};
    }
  }
  return prototype;
}

}  // namespace kb
