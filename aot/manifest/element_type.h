// The types of the numbers that a declared launch passes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace aot {

struct ElementType {
  enum class Kind { signed_integer, unsigned_integer, real };

  std::string_view name;
  std::string_view numpy_name;
  Kind kind;
  uint32_t size;
  char format;  // in Python's struct module

  // Takes "fp32", "float32" and "torch.float32". Throws an Error at `place`.
  static const ElementType& named(std::string_view name, const std::string& place = "");

  bool is_real() const { return kind == Kind::real; }
  bool holds(long double value) const;  // it is in range, and whole if it must be

  // Few programs have 16-bit floats, so in a file they are fp32.
  const ElementType& in_files() const { return is_real() && size == 2 ? named("fp32") : *this; }

  void append(std::string& bytes, long double value) const;  // rounds to the nearest
  double read(const char* bytes) const;
};

}  // namespace aot
