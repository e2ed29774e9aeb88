// Memory and timing on the active GPU, which the loader has no use for. HIP and the CUDA driver
// offer both under different names and with the same parameters.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "loader/runtime/runtime.h"

namespace aot {

// CUDA needs a module to have been loaded first, since that gives the thread its context.
class Device {
 public:
  using Address = uint64_t;

  class Buffer {
   public:
    Buffer(const Device& device, uint64_t size);
    Buffer(const Buffer&) = delete;
    Buffer& operator=(const Buffer&) = delete;
    ~Buffer() { device_.free_.address(address_); }

    Address address() const { return address_; }
    void fill(uint8_t byte) const;
    void write(uint64_t offset, kb::Bytes bytes) const;
    // Fills `size` bytes with copies of their first `period`.
    void repeat(uint64_t offset, uint64_t period, uint64_t size) const;
    std::string read(uint64_t offset, uint64_t size) const;

   private:
    const Device& device_;
    uint64_t size_;
    Address address_ = 0;
  };

  const kb::Gpu& gpu() const { return runtime_.gpu(runtime_.active_device()); }

  // Bytes that differ for another card, and for another version of its library.
  std::string identity() const;

  // The microseconds that the GPU takes over what `enqueue` launches on the default stream.
  double time(const std::function<void()>& enqueue) const;

 private:
  template <typename... Parameters>
  using Function = kb::LibraryFunction<Parameters...>;

  const char* name(const char* hip, const char* cuda) const { return is_cuda_ ? cuda : hip; }

  template <typename Callee, typename... Arguments>
  void call(const Callee& function, Arguments... arguments) const;

  const kb::Runtime& runtime_ = kb::runtime();
  bool is_cuda_ = kb::is_cuda(gpu().id.arch);
  const kb::SharedLibrary& library_ = runtime_.library();
  Function<char*, int, int> get_name_{library_, name("hipDeviceGetName", "cuDeviceGetName")};
  Function<char*, int> get_uuid_{library_, name("hipDeviceGetUuid", "cuDeviceGetUuid")};
  Function<Address*, size_t> allocate_{library_, name("hipMalloc", "cuMemAlloc_v2")};
  Function<Address> free_{library_, name("hipFree", "cuMemFree_v2")};
  Function<Address, uint8_t, size_t> set_{library_, name("hipMemsetD8", "cuMemsetD8_v2")};
  Function<Address, const void*, size_t> upload_{library_,
                                                 name("hipMemcpyHtoD", "cuMemcpyHtoD_v2")};
  Function<Address, Address, size_t> copy_{library_, name("hipMemcpyDtoD", "cuMemcpyDtoD_v2")};
  Function<void*, Address, size_t> download_{library_, name("hipMemcpyDtoH", "cuMemcpyDtoH_v2")};
  Function<void**, unsigned> create_event_{library_,
                                           name("hipEventCreateWithFlags", "cuEventCreate")};
  Function<void*> destroy_event_{library_, name("hipEventDestroy", "cuEventDestroy_v2")};
  Function<void*, void*> record_event_{library_, name("hipEventRecord", "cuEventRecord")};
  Function<void*> await_event_{library_, name("hipEventSynchronize", "cuEventSynchronize")};
  Function<float*, void*, void*> elapsed_{library_,
                                          name("hipEventElapsedTime", "cuEventElapsedTime")};
};

}  // namespace aot
