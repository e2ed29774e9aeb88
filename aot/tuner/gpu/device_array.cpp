#include "aot/tuner/gpu/device_array.h"

#include <cmath>

#include <fmt/core.h>

#include "support/load.h"

namespace aot {
namespace {

// A model reads each layer's weights once for each step, so they come from memory and not from a
// cache. Together, the copies of a cold array outgrow MI300X's cache of 256 MB.
constexpr uint64_t rotated_bytes = uint64_t{512} << 20;
constexpr uint64_t most_copies = 256;
constexpr uint64_t alignment = 256;  // that of an allocation

constexpr char unwritten = '\xff';  // a NaN, in every type of float
constexpr uint64_t guard_bytes = 4096;
constexpr uint64_t checked_at_each_end = uint64_t{1} << 30;
constexpr uint64_t read_at_once = uint64_t{16} << 20;

bool is_unwritten(kb::Bytes bytes) { return bytes.find_first_not_of(unwritten) == bytes.npos; }

}  // namespace

DeviceArray::DeviceArray(const Device& device, const Array& array)
    : array_(array),
      stride_(array.use.is_cold ? kb::align_up(array.bytes(), alignment) : array.bytes()),
      copies_(array.use.is_cold ? std::min((rotated_bytes - 1) / stride_ + 1, most_copies) : 1),
      guard_(array.use.is_output ? guard_bytes : 0),
      buffer_(device, copies_ * stride_ + 2 * guard_) {}

void DeviceArray::reset() const {
  if (array_.use.is_output) buffer_.fill(unwritten);
  if (array_.pattern.empty()) return;
  buffer_.write(guard_, array_.pattern);
  buffer_.repeat(guard_, array_.pattern.size(), stride_);
  buffer_.repeat(guard_, stride_, copies_ * stride_);
}

Device::Address DeviceArray::address(uint64_t launch) const {
  return buffer_.address() + guard_ + launch % copies_ * stride_;
}

void DeviceArray::expect_what_it_holds() {
  const uint64_t head = std::min(stride_, checked_at_each_end);
  const uint64_t tail = std::min(stride_ - head, checked_at_each_end);
  read_back_ = {buffer_.read(guard_, head),
                tail != 0 ? buffer_.read(guard_ + stride_ - tail, tail) : ""};
  expected_ = {{0, read_back_[0]}, {stride_ - tail, read_back_[1]}};
}

// A kernel that wrote nothing would pass against such a reference.
std::optional<std::string> DeviceArray::fault_of_expected() const {
  const ElementType& type = *array_.type;
  if (array_.pattern.empty() && is_unwritten(expected_.front().bytes)) {
    return "it does not write " + array_.name;
  }
  for (const auto& [offset, bytes] : expected_) {
    for (uint64_t at = 0; type.is_real() && at < bytes.size(); at += type.size) {
      if (!std::isnan(type.read(&bytes[at]))) continue;
      return fmt::format("it leaves {} unwritten or NaN at {}", array_.name, position(offset + at));
    }
  }
  return std::nullopt;
}

std::optional<std::string> DeviceArray::fault() const {
  for (const auto& [offset, bytes] : expected_) {
    for (uint64_t at = 0; at < bytes.size(); at += read_at_once) {
      if (auto found = first_difference(offset + at, bytes.substr(at, read_at_once))) return found;
    }
  }
  if (!is_unwritten(buffer_.read(0, guard_))) return "it writes before the start of " + array_.name;
  if (!is_unwritten(buffer_.read(guard_ + stride_, guard_))) {
    return "it writes past the end of " + array_.name;
  }
  return std::nullopt;
}

std::optional<std::string> DeviceArray::first_difference(uint64_t offset, kb::Bytes wanted) const {
  const std::string found = buffer_.read(guard_ + offset, wanted.size());
  if (found == wanted) return std::nullopt;
  const ElementType& type = *array_.type;
  const Array::Use& use = array_.use;
  for (uint64_t at = 0; at < wanted.size(); at += type.size) {
    if (kb::Bytes(found).substr(at, type.size) == wanted.substr(at, type.size)) continue;
    const double is = type.read(&found[at]);
    const double should_be = type.read(&wanted[at]);
    const bool is_close = std::isfinite(should_be) &&
                          std::abs(is - should_be) <= use.atol + use.rtol * std::abs(should_be);
    // Two 64-bit integers may differ and be one double.
    if (is_close && (type.is_real() || use.atol + use.rtol > 0)) continue;
    return fmt::format("{} is wrong at {}: {:.9g}, where the reference has {:.9g}", array_.name,
                       position(offset + at), is, should_be);
  }
  return std::nullopt;
}

std::string DeviceArray::position(uint64_t offset) const {
  uint64_t element = offset / array_.type->size;
  std::vector<std::string> index(array_.shape.size());
  for (size_t axis = index.size(); axis-- > 0; element /= array_.shape[axis]) {
    index[axis] = std::to_string(element % array_.shape[axis]);
  }
  if (index.size() == 2) return fmt::format("row {}, column {}", index[0], index[1]);
  return "index " + kb::join(index, ", ");
}

}  // namespace aot
