// Queues. A packet is logged and completed when the doorbell rings, on the thread that rings it.
#include <atomic>
#include <mutex>
#include <span>
#include <sstream>

#include "tests/fakes/hsa/fake_hsa.h"

namespace fake::hsa {
namespace {

// Every kind of packet has its header and its completion signal where this one does.
using Packet = hsa_kernel_dispatch_packet_t;

struct Queue : hsa_queue_t {
  size_t gpu = 0;
  std::atomic<uint64_t> write_index = 0;
  std::atomic<uint64_t> read_index = 0;
  std::mutex consumer;

  Packet& packet(uint64_t index) { return static_cast<Packet*>(base_address)[index % size]; }
};

Queue& queue_of(const hsa_queue_t* queue) {
  return *static_cast<Queue*>(const_cast<hsa_queue_t*>(queue));
}

std::string hex(const void* bytes, size_t size) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text;
  for (const uint8_t byte : std::span(static_cast<const uint8_t*>(bytes), size)) {
    text += {digits[byte >> 4], digits[byte & 15]};
  }
  return text;
}

void dispatch(size_t gpu, const Packet& packet) {
  const LoadedKernel kernel = find_kernel(packet.kernel_object);
  if (kernel.gpu != gpu) die(kernel.symbol + " was dispatched on a GPU that has not loaded it");
  if (kernel.is_hips_own) return;
  std::ostringstream line;
  line << "dispatch gpu=" << gpu << " crc=" << kernel.crc << " symbol=" << kernel.symbol
       << " grid=" << packet.grid_size_x << ',' << packet.grid_size_y << ',' << packet.grid_size_z
       << " block=" << packet.workgroup_size_x << ',' << packet.workgroup_size_y << ','
       << packet.workgroup_size_z << " lds=" << packet.group_segment_size
       << " scratch=" << packet.private_segment_size
       << " kernarg=" << hex(packet.kernarg_address, kernel.kernarg_bytes);
  log(line.str());
}

}  // namespace

void run_packets(hsa_queue_t* ringing) {
  Queue& queue = queue_of(ringing);
  const std::scoped_lock lock(queue.consumer);
  for (;; ++queue.read_index) {
    // A producer writes the header last, so an invalid one is the end of the finished packets.
    Packet& packet = queue.packet(queue.read_index);
    const std::atomic_ref header(packet.header);
    const int type = header.load() & 0xff;
    if (type == HSA_PACKET_TYPE_INVALID) return;
    // A barrier has nothing to wait for, as all earlier work was done when it was submitted.
    if (type == HSA_PACKET_TYPE_KERNEL_DISPATCH) dispatch(queue.gpu, packet);
    header.store(HSA_PACKET_TYPE_INVALID);
    if (packet.completion_signal.handle != 0) {
      hsa_signal_subtract_relaxed(packet.completion_signal, 1);
    }
  }
}

}  // namespace fake::hsa

using namespace fake::hsa;

hsa_status_t hsa_queue_create(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type,
                              void (* /*on_error*/)(hsa_status_t, hsa_queue_t*, void*),
                              void* /*context*/, uint32_t /*scratch_bytes*/, uint32_t /*lds_bytes*/,
                              hsa_queue_t** out) {
  auto* const queue = new Queue{};
  queue->gpu = gpu_index(agent);
  queue->type = type;
  queue->size = size;
  queue->base_address = map_pages(size * sizeof(Packet));
  queue->doorbell_signal = create_doorbell(queue);
  for (uint32_t i = 0; i < size; ++i) queue->packet(i).header = HSA_PACKET_TYPE_INVALID;
  *out = queue;
  return HSA_STATUS_SUCCESS;
}

// The queue is kept, since its doorbell points at it.
hsa_status_t hsa_queue_destroy(hsa_queue_t* /*queue*/) { return HSA_STATUS_SUCCESS; }

uint64_t hsa_queue_add_write_index_screlease(const hsa_queue_t* queue, uint64_t count) {
  return queue_of(queue).write_index.fetch_add(count);
}

uint64_t hsa_queue_load_write_index_relaxed(const hsa_queue_t* queue) {
  return queue_of(queue).write_index;
}

uint64_t hsa_queue_load_read_index_relaxed(const hsa_queue_t* queue) {
  return queue_of(queue).read_index;
}

uint64_t hsa_queue_load_read_index_scacquire(const hsa_queue_t* queue) {
  return queue_of(queue).read_index;
}

// No time passes in a dispatch, so there is nothing to profile.
hsa_status_t hsa_amd_profiling_set_profiler_enabled(hsa_queue_t* /*queue*/, int /*enable*/) {
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_profiling_async_copy_enable(bool /*enable*/) { return HSA_STATUS_SUCCESS; }

hsa_status_t hsa_amd_profiling_get_dispatch_time(hsa_agent_t /*agent*/, hsa_signal_t /*signal*/,
                                                 hsa_amd_profiling_dispatch_time_t* time) {
  return answer(time, hsa_amd_profiling_dispatch_time_t{1, 1});
}

hsa_status_t hsa_amd_profiling_get_async_copy_time(hsa_signal_t /*signal*/,
                                                   hsa_amd_profiling_async_copy_time_t* time) {
  return answer(time, hsa_amd_profiling_async_copy_time_t{1, 1});
}

// A mask changes which CUs run a kernel, and here none does.
hsa_status_t hsa_amd_queue_cu_set_mask(const hsa_queue_t* /*queue*/, uint32_t /*bits*/,
                                       const uint32_t* /*mask*/) {
  return HSA_STATUS_SUCCESS;
}
