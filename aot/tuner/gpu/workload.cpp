#include "aot/tuner/gpu/workload.h"

#include <numeric>

#include "support/load.h"

namespace aot {
namespace {

// Both ends are this very program, so a plain struct goes as it is.
template <typename T>
T read_struct(FieldReader& fields) {
  return kb::load<T>(&fields.text().at(0));
}

}  // namespace

uint64_t Array::bytes() const {
  return std::accumulate(shape.begin(), shape.end(), uint64_t{type->size}, std::multiplies());
}

std::string Array::contents() const {
  std::string all = pattern.empty() ? std::string(bytes(), '\xff') : "";
  while (all.size() < bytes()) all.append(pattern, 0, bytes() - all.size());
  return all;
}

void Array::write(Fields& fields) const {
  fields.add_pair(name, type->name);
  fields.add(kb::bytes_of(use));
  fields.add_pair(pattern, expected);
  fields.add(shape.size());
  for (const uint64_t size : shape) fields.add(size);
}

Array Array::read(FieldReader& fields) {
  Array array = {.name = std::string(fields.text()),
                 .type = &ElementType::named(fields.text()),
                 .use = read_struct<Use>(fields),
                 .pattern = std::string(fields.text()),
                 .expected = std::string(fields.text())};
  array.shape.resize(fields.number());
  for (uint64_t& size : array.shape) size = fields.number();
  return array;
}

void Launch::write(Fields& fields) const {
  fields.add(bundle);
  fields.add_pair(object, symbol);
  fields.add(kb::bytes_of(config));
  fields.add(arguments);
}

Launch Launch::read(FieldReader& fields) {
  return {std::string(fields.text()), std::string(fields.text()), std::string(fields.text()),
          read_struct<kb_launch_config>(fields), fields.list()};
}

}  // namespace aot
