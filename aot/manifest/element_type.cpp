#include "aot/manifest/element_type.h"

#include <array>
#include <cmath>
#include <cstring>
#include <vector>

#include <llvm/ADT/APFloat.h>

#include "support/error.h"
#include "support/load.h"
#include "support/text.h"

namespace aot {
namespace {

using enum ElementType::Kind;
using llvm::APFloat;

constexpr auto types = std::to_array<ElementType>({{"int8", "int8", signed_integer, 1, 'b'},
                                                   {"int16", "int16", signed_integer, 2, 'h'},
                                                   {"int32", "int32", signed_integer, 4, 'i'},
                                                   {"int64", "int64", signed_integer, 8, 'q'},
                                                   {"uint8", "uint8", unsigned_integer, 1, 'B'},
                                                   {"uint16", "uint16", unsigned_integer, 2, 'H'},
                                                   {"uint32", "uint32", unsigned_integer, 4, 'I'},
                                                   {"uint64", "uint64", unsigned_integer, 8, 'Q'},
                                                   {"fp16", "float16", real, 2, 'e'},
                                                   {"bf16", "bfloat16", real, 2, '\0'},
                                                   {"fp32", "float32", real, 4, 'f'},
                                                   {"fp64", "float64", real, 8, 'd'}});

const llvm::fltSemantics& semantics_of(const ElementType& half) {
  return half.format == 'e' ? APFloat::IEEEhalf() : APFloat::BFloat();
}

// A result may have a billion elements, and APFloat is too slow for so many.
std::vector<float> all_values(const llvm::fltSemantics& half) {
  std::vector<float> values(1 << 16);
  for (size_t bits = 0; bits < values.size(); ++bits) {
    values[bits] = APFloat(half, llvm::APInt(16, bits)).convertToFloat();
  }
  return values;
}

}  // namespace

const ElementType& ElementType::named(std::string_view name, const std::string& place) {
  const std::string_view plain = name.substr(name.starts_with("torch.") ? 6 : 0);
  for (const ElementType& type : types) {
    if (plain == type.name || plain == type.numpy_name) return type;
  }
  throw kb::Error(place, "unknown type " + kb::quote(name) + "; the types are " +
                             kb::join(types, ", ", &ElementType::name));
}

bool ElementType::holds(long double value) const {
  if (is_real()) {
    std::string bytes;
    append(bytes, value);
    return std::isfinite(read(bytes.data()));
  }
  const long double count = std::ldexp(1.0L, static_cast<int>(8 * size));
  const long double lowest = kind == signed_integer ? -count / 2 : 0;
  return value == std::floor(value) && value >= lowest && value < lowest + count;
}

void ElementType::append(std::string& bytes, long double value) const {
  if (!is_real()) {
    const uint64_t bits = value < 0 ? static_cast<int64_t>(value) : static_cast<uint64_t>(value);
    bytes += kb::bytes_of(bits).substr(0, size);
  } else if (size == 2) {
    APFloat half(static_cast<double>(value));
    bool is_rounded = false;
    half.convert(semantics_of(*this), APFloat::rmNearestTiesToEven, &is_rounded);
    bytes += kb::bytes_of(static_cast<uint16_t>(half.bitcastToAPInt().getZExtValue()));
  } else if (size == 4) {
    bytes += kb::bytes_of(static_cast<float>(value));
  } else {
    bytes += kb::bytes_of(static_cast<double>(value));
  }
}

double ElementType::read(const char* bytes) const {
  if (is_real() && size == 2) {
    static const std::array halves = {all_values(APFloat::IEEEhalf()),
                                      all_values(APFloat::BFloat())};
    return halves[format == 'e' ? 0 : 1][kb::load<uint16_t>(bytes)];
  }
  if (is_real()) return size == 4 ? kb::load<float>(bytes) : kb::load<double>(bytes);
  uint64_t bits = 0;
  std::memcpy(&bits, bytes, size);
  if (kind == unsigned_integer) return static_cast<double>(bits);
  return static_cast<double>(llvm::SignExtend64(bits, 8 * size));
}

}  // namespace aot
