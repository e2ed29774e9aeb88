// Memory pools. All of them hand out host memory, which every agent can reach.
#include <sys/mman.h>

#include <array>
#include <map>
#include <mutex>

#include "tests/fakes/hsa/fake_hsa.h"

namespace fake::hsa {

void* map_pages(size_t size) {
  void* const pages = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) die("cannot map " + std::to_string(size) + " bytes");
  return pages;
}

namespace {

struct Pool {
  hsa_amd_segment_t segment;
  uint32_t flags;
  size_t size;
};

constexpr size_t page_size = 4096;
constexpr size_t global_size = size_t{8} << 30;
constexpr uint32_t coarse = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED;
constexpr uint32_t fine = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED;
constexpr uint32_t kernarg = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT;

using Pools = std::array<Pool, 3>;
constexpr Pools cpu_pools = {{{HSA_AMD_SEGMENT_GLOBAL, fine, global_size},
                              {HSA_AMD_SEGMENT_GLOBAL, fine | kernarg, global_size},
                              {HSA_AMD_SEGMENT_GLOBAL, coarse, global_size}}};
constexpr Pools gpu_pools = {{{HSA_AMD_SEGMENT_GLOBAL, coarse, global_size},
                              {HSA_AMD_SEGMENT_GLOBAL, fine, global_size},
                              {HSA_AMD_SEGMENT_GROUP, 0, 64 << 10}}};

// The pool's address cannot be its handle, since HIP tells the GPUs' pools apart.
hsa_amd_memory_pool_t pool_handle(hsa_agent_t agent, size_t index) {
  return {agent.handle << 8 | index};
}

const Pool& find_pool(hsa_amd_memory_pool_t pool) {
  return (is_gpu({pool.handle >> 8}) ? gpu_pools : cpu_pools).at(pool.handle & 0xff);
}

std::mutex mutex;
auto& allocation_sizes = *new std::map<void*, size_t>;

}  // namespace
}  // namespace fake::hsa

using namespace fake::hsa;

hsa_status_t hsa_amd_agent_iterate_memory_pools(hsa_agent_t agent,
                                                hsa_status_t (*visit)(hsa_amd_memory_pool_t, void*),
                                                void* context) {
  hsa_status_t status = HSA_STATUS_SUCCESS;
  for (size_t i = 0; i < std::tuple_size_v<Pools> && status == HSA_STATUS_SUCCESS; ++i) {
    status = visit(pool_handle(agent, i), context);
  }
  return status;
}

hsa_status_t hsa_amd_memory_pool_get_info(hsa_amd_memory_pool_t pool,
                                          hsa_amd_memory_pool_info_t attribute, void* out) {
  switch (attribute) {
    case HSA_AMD_MEMORY_POOL_INFO_SEGMENT:
      return answer(out, find_pool(pool).segment);
    case HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS:
      return answer(out, find_pool(pool).flags);
    case HSA_AMD_MEMORY_POOL_INFO_SIZE:
      return answer(out, find_pool(pool).size);
    case HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED:
    case HSA_AMD_MEMORY_POOL_INFO_ACCESSIBLE_BY_ALL:
      return answer(out, true);
    default:  // granules and alignments
      return answer(out, page_size);
  }
}

hsa_status_t hsa_amd_agent_memory_pool_get_info(hsa_agent_t /*agent*/,
                                                hsa_amd_memory_pool_t /*pool*/,
                                                hsa_amd_agent_memory_pool_info_t attribute,
                                                void* out) {
  switch (attribute) {
    case HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS:
      return answer(out, HSA_AMD_MEMORY_POOL_ACCESS_ALLOWED_BY_DEFAULT);
    case HSA_AMD_AGENT_MEMORY_POOL_INFO_NUM_LINK_HOPS:
      return answer<uint32_t>(out, 1);
    default:  // A kernel that calls the host, as printf does, needs atomics on the link.
      return answer(out, hsa_amd_memory_pool_link_info_t{.atomic_support_32bit = true,
                                                         .atomic_support_64bit = true,
                                                         .link_type = HSA_AMD_LINK_INFO_TYPE_PCIE});
  }
}

hsa_status_t hsa_amd_memory_pool_allocate(hsa_amd_memory_pool_t /*pool*/, size_t size,
                                          uint32_t /*flags*/, void** out) {
  if (size == 0) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  const std::scoped_lock lock(mutex);
  *out = map_pages(size);
  allocation_sizes[*out] = size;
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_pool_free(void* pages) {
  const std::scoped_lock lock(mutex);
  const auto allocation = allocation_sizes.extract(pages);
  if (!allocation) return HSA_STATUS_ERROR_INVALID_ALLOCATION;
  munmap(pages, allocation.mapped());
  return HSA_STATUS_SUCCESS;
}

// HIP asks only about addresses that it did not allocate.
hsa_status_t hsa_amd_pointer_info(const void* /*address*/, hsa_amd_pointer_info_t* info,
                                  void* (* /*allocate*/)(size_t), uint32_t* /*count*/,
                                  hsa_agent_t** /*agents*/) {
  info->type = HSA_EXT_POINTER_TYPE_UNKNOWN;
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_agents_allow_access(uint32_t /*count*/, const hsa_agent_t* /*agents*/,
                                         const uint32_t* /*flags*/, const void* /*pages*/) {
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_memory_copy(void* to, const void* from, size_t size) {
  std::memcpy(to, from, size);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_lock_to_pool(void* host_address, size_t /*size*/,
                                         hsa_agent_t* /*agents*/, int /*count*/,
                                         hsa_amd_memory_pool_t /*pool*/, uint32_t /*flags*/,
                                         void** agent_address) {
  *agent_address = host_address;
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_unlock(void* /*host_address*/) { return HSA_STATUS_SUCCESS; }

// Its dependencies are met, as all earlier work was done when it was submitted.
hsa_status_t hsa_amd_memory_async_copy(void* to, hsa_agent_t /*to_agent*/, const void* from,
                                       hsa_agent_t /*from_agent*/, size_t size, uint32_t /*count*/,
                                       const hsa_signal_t* /*dependencies*/,
                                       hsa_signal_t completion) {
  std::memcpy(to, from, size);
  hsa_signal_subtract_relaxed(completion, 1);
  return HSA_STATUS_SUCCESS;
}

// The headers of ROCm 5.2 lack this call. With no DMA engine free, HIP 6 makes the copy above.
extern "C" hsa_status_t hsa_amd_memory_copy_engine_status(hsa_agent_t /*to*/, hsa_agent_t /*from*/,
                                                          uint32_t* free_engines) {
  *free_engines = 0;
  return HSA_STATUS_SUCCESS;
}
