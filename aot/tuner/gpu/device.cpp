#include "aot/tuner/gpu/device.h"

#include <fmt/core.h>

namespace aot {

template <typename Callee, typename... Arguments>
void Device::call(const Callee& function, Arguments... arguments) const {
  constexpr int out_of_memory = 2;  // in both libraries
  if (function.address == nullptr) {
    throw kb::Error(KB_NO_RUNTIME, library_.path(), fmt::format("it has no {}", function.name));
  }
  const int code = function.address(arguments...);
  if (code == 0) return;
  if (code == out_of_memory) throw kb::Error(KB_OUT_OF_MEMORY, "the GPU is out of memory");
  throw kb::Error(KB_RUNTIME_ERROR, fmt::format("{} failed with error {} in {}", function.name,
                                                code, runtime_.description()));
}

Device::Buffer::Buffer(const Device& device, uint64_t size) : device_(device), size_(size) {
  device_.call(device_.allocate_, &address_, size);
}

void Device::Buffer::write(uint64_t offset, kb::Bytes bytes) const {
  device_.call(device_.upload_, address_ + offset, &bytes.front(), bytes.size());
}

void Device::Buffer::repeat(uint64_t offset, uint64_t period, uint64_t size) const {
  const Address start = address_ + offset;
  for (uint64_t done = period; done < size; done *= 2) {
    device_.call(device_.copy_, start + done, start, std::min(done, size - done));
  }
}

void Device::Buffer::fill(uint8_t byte) const { device_.call(device_.set_, address_, byte, size_); }

std::string Device::Buffer::read(uint64_t offset, uint64_t size) const {
  std::string bytes(size, '\0');
  device_.call(device_.download_, bytes.data(), address_ + offset, size);
  return bytes;
}

std::string Device::identity() const {
  const size_t number = runtime_.active_device();
  std::string text = runtime_.gpu(number).str() + " " + runtime_.description();
  // An H100 and an H200 are one target. These stay blank where the library cannot tell.
  std::array<char, 256> model{};
  std::array<char, 16> uuid{};
  if (get_name_.address) get_name_.address(model.data(), model.size(), static_cast<int>(number));
  if (get_uuid_.address) get_uuid_.address(uuid.data(), static_cast<int>(number));
  return text.append(model.data(), model.size()).append(uuid.data(), uuid.size());
}

double Device::time(const std::function<void()>& enqueue) const {
  const auto record = [&] {
    void* handle = nullptr;
    call(create_event_, &handle, 0U);
    std::unique_ptr<void, int (*)(void*)> event(handle, destroy_event_.address);
    call(record_event_, handle, nullptr);
    return event;
  };
  const auto start = record();
  enqueue();
  const auto stop = record();
  call(await_event_, stop.get());
  float milliseconds = 0;
  call(elapsed_, &milliseconds, start.get(), stop.get());
  return 1000.0 * milliseconds;
}

}  // namespace aot
