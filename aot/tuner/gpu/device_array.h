// One array of a declared launch on the GPU, and what is known of its right contents.
#pragma once

#include <optional>

#include "aot/tuner/gpu/device.h"
#include "aot/tuner/gpu/workload.h"

namespace aot {

class DeviceArray {
 public:
  DeviceArray(const Device& device, const Array& array);

  void reset() const;

  // A cold array has several copies, over which launches take turns.
  Device::Address address(uint64_t launch) const;

  // These are for an output. The last two say what is wrong, if anything is.
  void expect_what_it_holds();
  std::optional<std::string> fault_of_expected() const;
  std::optional<std::string> fault() const;

 private:
  struct Part {
    uint64_t offset;
    kb::Bytes bytes;
  };

  std::optional<std::string> first_difference(uint64_t offset, kb::Bytes wanted) const;
  std::string position(uint64_t offset) const;

  const Array& array_;
  uint64_t stride_;
  uint64_t copies_;
  uint64_t guard_;
  Device::Buffer buffer_;
  std::array<std::string, 2> read_back_;
  std::vector<Part> expected_ = {{0, array_.expected}};
};

}  // namespace aot
