#include "aot/manifest/tune_method.h"

#include <cmath>

#include <fmt/core.h>
#include <re2/re2.h>

#include "aot/manifest/element_type.h"
#include "aot/manifest/fields.h"
#include "aot/manifest/providers.h"
#include "support/host/identifier.h"
#include "support/text.h"

namespace aot {
namespace {

using Use = Pattern::Use;
using Keys = std::vector<std::string_view>;

const Keys grid_keys = {"grid", "block", "lds_bytes"};

const TomlValue& one_of(const TomlValue& fields, const Keys& keys) {
  const auto has = [&](std::string_view key) { return fields.find(key) != nullptr; };
  if (std::ranges::count_if(keys, has) != 1) {
    fields.refuse(fmt::format("this needs exactly one of {}", kb::join(keys, ", ")));
  }
  return fields.get(*std::ranges::find_if(keys, has));
}

void forbid(const TomlValue& fields, const Keys& keys, std::string_view owner) {
  for (const std::string_view key : keys) {
    if (const TomlValue* value = fields.find(key))
      value->refuse(fmt::format("{} goes with {}", key, owner));
  }
}

CommandSpec read_command(const TomlValue& command, const KnownNames& known) {
  CommandSpec spec;
  for (const TomlValue& word : command.list()) {
    const Use use = spec.arguments.empty() ? Use::path : Use::argument;
    spec.arguments.push_back(known.checked({word.text(), use, word.place}));
  }
  if (spec.arguments.empty()) command.refuse("the command is empty");
  return spec;
}

FunctionSpec read_function(const TomlValue& function, const TomlValue& tune) {
  static const RE2 form(R"((.+\.py|\w+(\.\w+)*):\w+)");
  if (!RE2::FullMatch(function.text(), form)) {
    function.refuse(R"(a function is named as in "trial.py:run" or "package.module:run")");
  }
  const TomlValue* const python = tune.find("python");
  return {function.place, function.text(), python != nullptr ? python->text() : "python3"};
}

double read_real(const TomlValue& value) {
  double number = NAN;
  if (value.kind == TomlValue::Kind::integer || value.kind == TomlValue::Kind::number) {
    std::from_chars(value.scalar.data(), value.scalar.data() + value.scalar.size(), number);
  }
  if (!std::isfinite(number)) value.refuse(kb::quote(value.name) + " must be a finite number");
  return number;
}

double amount_in(const TomlValue& fields, std::string_view key) {
  const TomlValue* const value = fields.find(key);
  if (value == nullptr) return 0;
  if (read_real(*value) < 0) value->refuse(fmt::format("{} must not be negative", key));
  return read_real(*value);
}

void read_array(const TomlValue& fields, const KnownNames& of_shape, ArgumentSpec& array) {
  array.shape = of_shape.checked(expressions_in(fields, "shape"));
  if (array.shape.empty()) fields.get("shape").refuse("the shape is empty");
  array.is_output = flag_in(fields, "output");
  array.is_cold = flag_in(fields, "cold");
  array.is_output ? forbid(fields, {"cold"}, "an input")
                  : forbid(fields, {"atol", "rtol"}, "output = true");
  array.atol = amount_in(fields, "atol");
  array.rtol = amount_in(fields, "rtol");
  array.step = amount_in(fields, "step");
  if (!fields.find("range")) forbid(fields, {"step"}, "range");
  if (array.is_output && !fields.find("range") && !fields.find("values")) return;

  const TomlValue& fill = one_of(fields, {"range", "values"});
  std::vector<double>& numbers = fill.name == "range" ? array.range : array.values;
  for (const TomlValue& number : fill.list()) numbers.push_back(read_real(number));
  if (fill.name == "range" && (numbers.size() != 2 || numbers[0] > numbers[1])) {
    fill.refuse("a range is its least and its greatest value, as in [-1, 1]");
  }
  if (numbers.empty()) fill.refuse("there are no values");
}

ArgumentSpec read_argument(const TomlValue& fields, const KnownNames& of_shape,
                           const KnownNames& of_trial) {
  const bool is_global = fields.name == "globals";
  Keys keys = {"name", "type", "shape", "range", "step", "values"};
  if (!is_global) keys.insert(keys.end(), {"value", "output", "cold", "atol", "rtol"});
  fields.allow_only(keys);
  const TomlValue& type = fields.get("type");
  ArgumentSpec argument = {.name = fields.get("name").text(),
                           .place = fields.place,
                           .type = of_shape.checked({type.text(), Use::text, type.place}),
                           .is_global = is_global};
  if (!kb::is_identifier(argument.name)) {
    fields.refuse(kb::quote(argument.name) + " is not a plain name");
  }
  if (argument.type.names().empty()) ElementType::named(type.text(), type.place);

  const TomlValue& form = is_global ? fields.get("shape") : one_of(fields, {"shape", "value"});
  if (form.name == "shape") {
    read_array(fields, of_shape, argument);
    return argument;
  }
  forbid(fields, {"range", "step", "values", "output", "cold", "atol", "rtol"}, "shape");
  if (form.kind == TomlValue::Kind::number) {
    argument.value = read_real(form);
  } else {
    argument.value = of_trial.checked({Expression(form)}).front();
  }
  return argument;
}

GridSpec read_grid(const TomlValue& fields, const KnownNames& known) {
  const auto sizes = [&](std::string_view key) {
    const TomlValue& value = fields.get(key);
    std::vector<Expression> formulas = known.checked(expressions_in(fields, key));
    if (formulas.empty() || formulas.size() > 3)
      value.refuse(fmt::format("a {} has from one to three sizes", key));
    return formulas;
  };
  GridSpec spec = {sizes("grid"), sizes("block")};
  if (const TomlValue* bytes = fields.find("lds_bytes")) {
    spec.lds_bytes = known.checked({Expression(*bytes)}).front();
  }
  return spec;
}

void read_reference(const TomlValue& tune, const KnownNames& of_shape, LaunchSpec& launch) {
  const TomlValue& fields = tune.get("reference");
  const TomlValue& kind = one_of(fields, {"source", "prebuilt", "command", "function"});
  if (kind.name == "command" || kind.name == "function") fields.allow_only({kind.name});
  if (kind.name == "command") {
    launch.reference = read_command(kind, of_shape.with({"folder"}));
  } else if (kind.name == "function") {
    launch.reference = read_function(kind, tune);
  } else {
    TomlValue own = fields;
    std::erase_if(own.children, [](const TomlValue& entry) {
      return std::ranges::count(grid_keys, entry.name) != 0;
    });
    forbid(own, {"match", "gfx"}, "a provider");
    launch.reference =
        ReferenceKernel{fields.place, read_provider(own, true), read_grid(fields, of_shape)};
  }
}

LaunchSpec read_launch(const TomlValue& tune, const KnownNames& of_shape,
                       const KnownNames& of_trial) {
  const TomlValue& fields = tune.get("launch");
  Keys keys = grid_keys;
  keys.insert(keys.end(), {"arguments", "globals"});
  fields.allow_only(keys);
  LaunchSpec launch = {read_grid(fields, of_trial)};
  for (const char* key : {"arguments", "globals"}) {
    for (const TomlValue& entry : items_in(fields, key)) {
      ArgumentSpec argument = read_argument(entry, of_shape, of_trial);
      if (std::ranges::count(launch.arguments, argument.name, &ArgumentSpec::name) != 0) {
        entry.refuse(kb::quote(argument.name) + " is named twice");
      }
      launch.arguments.push_back(std::move(argument));
    }
  }
  if (std::ranges::none_of(launch.arguments, &ArgumentSpec::is_output)) {
    fields.get("arguments").refuse("no argument has output = true, so nothing would be checked");
  }
  read_reference(tune, of_shape, launch);
  return launch;
}

}  // namespace

KnownNames KnownNames::with(const std::vector<std::string>& more) const {
  KnownNames all = *this;
  all.names.insert(more.begin(), more.end());
  return all;
}

void KnownNames::check(const std::string& name, const std::string& place) const {
  if (is_open || names.contains(name)) return;
  throw kb::Error(place, fmt::format("unknown name {}; the names here are {}", kb::quote(name),
                                     kb::join(names, ", ")));
}

Pattern KnownNames::checked(Pattern pattern) const {
  for (const std::string& name : pattern.names()) check(name, pattern.place());
  return pattern;
}

std::vector<Expression> KnownNames::checked(std::vector<Expression> formulas) const {
  for (const Expression& formula : formulas) {
    for (const std::string& name : formula.names()) check(name, formula.place());
  }
  return formulas;
}

void read_method(const TomlValue& fields, const KnownNames& of_shape, const KnownNames& of_trial,
                 TuneSpec& spec) {
  const TomlValue& kind = one_of(fields, {"launch", "command", "function"});
  const TomlValue* const reference = fields.find("reference");
  if (kind.name != "function" && !(reference && reference->find("function"))) {
    forbid(fields, {"python"}, "a function");
  }
  if (kind.name == "launch") {
    spec.method = read_launch(fields, of_shape, of_trial);
    return;
  }
  forbid(fields, {"reference"}, "launch; a command or a function checks its own result");
  if (kind.name == "command") {
    spec.method = read_command(kind, of_trial.with({"bundle", "object", "symbol"}));
  } else {
    spec.method = read_function(kind, fields);
  }
}

}  // namespace aot
