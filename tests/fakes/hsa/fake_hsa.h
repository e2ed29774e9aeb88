// A stand-in for libhsa-runtime64, the layer below HIP. The real HIP runs on it and sees GPUs, so
// HIP's own code picks devices, parses code objects and lays out arguments. No kernel is executed.
//
//   FAKE_HSA_GPUS  each GPU's target ID and CU count: "gfx90a:sramecc+:xnack-,104;gfx1030,72"
//   FAKE_HSA_LOG   a file that gets a line for each load, unload and dispatch
//
// Nothing here is destroyed at exit, since HIP's destructors and threads still call in.
#pragma once

#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

namespace fake::hsa {

struct Gpu {
  std::string target_id;
  uint32_t cu_count = 0;

  std::string arch() const { return target_id.substr(0, target_id.find(':')); }
};

const std::vector<Gpu>& gpus();

// The CPU is agent 1, and the GPUs follow it.
constexpr hsa_agent_t cpu_agent = {1};
inline bool is_gpu(hsa_agent_t agent) { return agent.handle > cpu_agent.handle; }
inline size_t gpu_index(hsa_agent_t agent) { return agent.handle - cpu_agent.handle - 1; }

// A kernel of an executable that is loaded.
struct LoadedKernel {
  std::string symbol;
  size_t gpu = 0;
  uint32_t crc = 0;            // of its code object
  uint32_t kernarg_bytes = 0;  // with the hidden arguments
  bool is_hips_own = false;    // such as those that copy and fill memory
};

// By the address of its descriptor, as a dispatch packet names it. Aborts if there is none.
LoadedKernel find_kernel(uint64_t descriptor);

// Makes a signal on which each store runs the queue's packets.
hsa_signal_t create_doorbell(hsa_queue_t* queue);
void run_packets(hsa_queue_t* queue);

// Zeroed pages that take no memory until they are written.
void* map_pages(size_t size);

void log(const std::string& line);

// For what would fault on a GPU, and for what the stand-in cannot do.
[[noreturn]] void die(const std::string& why);

// Answers a query whose result goes through a void pointer.
template <typename T>
hsa_status_t answer(void* out, const T& value) {
  std::memcpy(out, &value, sizeof value);
  return HSA_STATUS_SUCCESS;
}

// HSA's handles are integers, and here most of them are addresses.
template <typename T>
T* object_at(uint64_t handle) {
  return reinterpret_cast<T*>(handle);  // NOLINT(performance-no-int-to-ptr)
}

inline uint64_t handle_of(const void* object) { return reinterpret_cast<uint64_t>(object); }

}  // namespace fake::hsa
