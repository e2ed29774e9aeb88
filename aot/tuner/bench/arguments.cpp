#include "aot/tuner/bench/arguments.h"

#include <cmath>
#include <random>

#include <fmt/core.h>

#include "support/checksum.h"

namespace aot {
namespace {

// A large array repeats after so many elements. It is a prime, so no row or tile lines up with it.
constexpr uint64_t period = 1'048'573;
constexpr int64_t max_array_bytes = int64_t{1} << 48;

int64_t size_of(const Expression& formula, const Scope& scope, int64_t least, int64_t most) {
  const int64_t size = formula.evaluate(scope);
  if (size >= least && size <= most) return size;
  throw kb::Error(formula.place(), fmt::format("{} is {}, and must be from {} to {}",
                                               kb::quote(formula.text()), size, least, most));
}

void require_fit(const ArgumentSpec& argument, const ElementType& type, long double value) {
  if (type.holds(value)) return;
  throw kb::Error(argument.place, fmt::format("{} is of the type {}, which cannot hold {}",
                                              argument.name, type.name, value));
}

std::string random_elements(const ArgumentSpec& array, const ElementType& type, uint64_t count) {
  for (const auto* numbers : {&array.values, &array.range}) {
    for (const double number : *numbers) require_fit(array, type, number);
  }
  if (array.step != 0 && !type.is_real()) require_fit(array, type, array.step);
  const long double step = array.step != 0 || type.is_real() ? array.step : 1;

  std::mt19937_64 random(kb::checksum(array.name));
  std::string bytes;
  for (uint64_t i = 0; i < count; ++i) {
    if (!array.values.empty()) {
      type.append(bytes, array.values[random() % array.values.size()]);
      continue;
    }
    const long double fraction = static_cast<long double>(random() >> 11) * 0x1p-53L;
    const long double width = static_cast<long double>(array.range[1]) - array.range[0];
    const long double above =
        step == 0 ? fraction * width : step * std::floor(fraction * (std::floor(width / step) + 1));
    type.append(bytes, array.range[0] + above);
  }
  return bytes;
}

}  // namespace

const ElementType& type_of(const ArgumentSpec& argument, const Scope& scope) {
  const std::string name = argument.type.fill(
      [&](const std::string& column) { return value_in(scope, column, argument.place); });
  return ElementType::named(name, argument.place);
}

std::vector<Array> make_arrays(const LaunchSpec& spec, const Scope& scope) {
  std::vector<Array> arrays;
  for (const ArgumentSpec& argument : spec.arguments) {
    if (argument.shape.empty()) continue;
    Array array = {.name = argument.name,
                   .type = &type_of(argument, scope),
                   .use = {argument.is_output, argument.is_cold, argument.is_global, argument.atol,
                           argument.rtol}};
    for (const Expression& size : argument.shape) {
      const int64_t room = max_array_bytes / static_cast<int64_t>(array.bytes());
      array.shape.push_back(size_of(size, scope, 1, room));
    }
    if (!argument.values.empty() || !argument.range.empty()) {
      const uint64_t count = std::min(array.bytes() / array.type->size, period);
      array.pattern = random_elements(argument, *array.type, count);
    }
    arrays.push_back(std::move(array));
  }
  return arrays;
}

long double number_of(const ArgumentSpec& argument, const Scope& scope) {
  const auto* const formula = std::get_if<Expression>(&argument.value);
  const long double value = formula != nullptr ? static_cast<long double>(formula->evaluate(scope))
                                               : std::get<double>(argument.value);
  require_fit(argument, type_of(argument, scope), value);
  return value;
}

std::vector<std::string> make_arguments(const LaunchSpec& spec, const Scope& scope) {
  std::vector<std::string> arguments;
  for (const ArgumentSpec& argument : spec.arguments) {
    if (argument.is_global) continue;
    std::string& bytes = arguments.emplace_back();
    if (argument.shape.empty()) type_of(argument, scope).append(bytes, number_of(argument, scope));
  }
  return arguments;
}

kb_launch_config make_config(const GridSpec& spec, const Scope& scope) {
  const auto size = [&](const std::vector<Expression>& sizes, size_t axis) {
    return axis < sizes.size() ? static_cast<uint32_t>(size_of(sizes[axis], scope, 1, UINT32_MAX))
                               : 1;
  };
  kb_launch_config config{};
  for (size_t axis = 0; axis < 3; ++axis) {
    config.grid[axis] = size(spec.grid, axis);
    config.block[axis] = size(spec.block, axis);
  }
  if (spec.lds_bytes) config.dynamic_lds_bytes = size_of(*spec.lds_bytes, scope, 0, UINT32_MAX);
  return config;
}

}  // namespace aot
