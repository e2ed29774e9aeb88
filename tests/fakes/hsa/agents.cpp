// The system, its agents and their instruction sets.
#include <hsa/hsa_ven_amd_loader.h>

#include <array>
#include <chrono>
#include <cstdlib>
#include <sstream>

#include "tests/fakes/hsa/fake_hsa.h"

namespace fake::hsa {

const std::vector<Gpu>& gpus() {
  static const auto* const all = [] {
    auto* const parsed = new std::vector<Gpu>;
    const char* const setting = std::getenv("FAKE_HSA_GPUS");
    std::istringstream list(setting != nullptr ? setting : "");
    for (std::string gpu; std::getline(list, gpu, ';');) {
      const size_t comma = gpu.find(',');
      if (comma == std::string::npos) die("FAKE_HSA_GPUS gives no CU count for " + gpu);
      parsed->push_back(
          {gpu.substr(0, comma), static_cast<uint32_t>(std::stoul(gpu.substr(comma + 1)))});
    }
    return parsed;
  }();
  return *all;
}

namespace {

// What HIP 6 asks for, and the headers of ROCm 5.2 do not name.
enum NewerAttribute : int {
  agent_memory_available = 0xA015,
  agent_timestamp_frequency = 0xA016,
  agent_nearest_cpu = 0xA113,
};

constexpr uint64_t ticks_per_second = 1'000'000'000;

hsa_status_t answer_text(void* out, const std::string& text) {
  std::memcpy(out, text.c_str(), text.size() + 1);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t describe_gpu(size_t index, int attribute, void* out) {
  const Gpu& gpu = gpus().at(index);
  const bool is_rdna = gpu.arch().starts_with("gfx1");
  static std::array<uint32_t, 2> flush_registers;
  switch (attribute) {
    case HSA_AGENT_INFO_NAME:
    case HSA_AMD_AGENT_INFO_PRODUCT_NAME:
      return answer_text(out, gpu.arch());
    case HSA_AMD_AGENT_INFO_UUID:
      return answer_text(out, "GPU-" + std::to_string(1'000'000'000'000'000 + index));
    case HSA_AGENT_INFO_DEVICE:
      return answer(out, HSA_DEVICE_TYPE_GPU);
    case HSA_AGENT_INFO_PROFILE:
      return answer(out, HSA_PROFILE_BASE);
    case HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT:
    case HSA_AMD_AGENT_INFO_COOPERATIVE_COMPUTE_UNIT_COUNT:
      return answer(out, gpu.cu_count);
    case HSA_AGENT_INFO_WAVEFRONT_SIZE:
      return answer<uint32_t>(out, is_rdna ? 32 : 64);
    case HSA_AMD_AGENT_INFO_NUM_SIMDS_PER_CU:
      return answer<uint32_t>(out, is_rdna ? 2 : 4);
    case HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU:
      return answer<uint32_t>(out, 32);
    case HSA_AGENT_INFO_WORKGROUP_MAX_SIZE:
    case HSA_AGENT_INFO_QUEUE_MAX_SIZE:
      return answer<uint32_t>(out, 1024);
    case HSA_AGENT_INFO_WORKGROUP_MAX_DIM:
      return answer(out, std::array<uint16_t, 3>{1024, 1024, 1024});
    case HSA_AGENT_INFO_CACHE_SIZE:
      return answer(out, std::array<uint32_t, 4>{32 << 10, 4 << 20});
    case HSA_AMD_AGENT_INFO_CACHELINE_SIZE:
      return answer<uint32_t>(out, 128);
    case HSA_AGENT_INFO_VERSION_MAJOR:
    case HSA_AGENT_INFO_VERSION_MINOR:
      return answer<uint16_t>(out, 1);
    case HSA_AGENT_INFO_EXTENSIONS:
      return answer(out, std::array<uint8_t, 128>{});
    case HSA_AMD_AGENT_INFO_BDFID:  // GPU N is on PCI bus N + 1
      return answer<uint32_t>(out, (index + 1) << 8);
    case HSA_AMD_AGENT_INFO_HDP_FLUSH:
      return answer(out, hsa_amd_hdp_flush_t{&flush_registers.front(), &flush_registers.back()});
    case HSA_AMD_AGENT_INFO_COOPERATIVE_QUEUES:
      return answer(out, true);
    case HSA_AMD_AGENT_INFO_SVM_DIRECT_HOST_ACCESS:
      return answer(out, false);
    case agent_memory_available:
      return answer(out, uint64_t{1} << 32);
    case agent_timestamp_frequency:
      return answer(out, ticks_per_second);
    case agent_nearest_cpu:
      return answer(out, cpu_agent);
    default:  // clocks, revisions and the like, which HIP only passes on
      return answer<uint32_t>(out, 0);
  }
}

// Device memory is host memory here.
hsa_status_t query_host_address(const void* device_address, const void** host_address) {
  *host_address = device_address;
  return HSA_STATUS_SUCCESS;
}

}  // namespace
}  // namespace fake::hsa

using namespace fake::hsa;

hsa_status_t hsa_init() {
  log("start");
  return gpus().empty() ? HSA_STATUS_ERROR_OUT_OF_RESOURCES : HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_shut_down() { return HSA_STATUS_SUCCESS; }

hsa_status_t hsa_status_string(hsa_status_t /*status*/, const char** text) {
  *text = "refused by the fake HSA";
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_system_get_info(hsa_system_info_t attribute, void* out) {
  const std::chrono::nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
  if (attribute == HSA_SYSTEM_INFO_TIMESTAMP) return answer(out, now.count());
  if (attribute == HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY) return answer(out, ticks_per_second);
  return answer(out, false);  // the rest that HIP asks for are optional features
}

hsa_status_t hsa_system_get_major_extension_table(uint16_t extension, uint16_t /*version*/,
                                                  size_t /*size*/, void* table) {
  if (extension != HSA_EXTENSION_AMD_LOADER) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  static_cast<hsa_ven_amd_loader_1_00_pfn_t*>(table)->hsa_ven_amd_loader_query_host_address =
      query_host_address;
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_iterate_agents(hsa_status_t (*visit)(hsa_agent_t, void*), void* context) {
  hsa_status_t status = HSA_STATUS_SUCCESS;
  for (size_t i = 0; i <= gpus().size() && status == HSA_STATUS_SUCCESS; ++i) {
    status = visit({cpu_agent.handle + i}, context);
  }
  return status;
}

hsa_status_t hsa_agent_get_info(hsa_agent_t agent, hsa_agent_info_t attribute, void* out) {
  if (is_gpu(agent)) return describe_gpu(gpu_index(agent), attribute, out);
  if (attribute == HSA_AGENT_INFO_DEVICE) return answer(out, HSA_DEVICE_TYPE_CPU);
  die("the CPU has no attribute " + std::to_string(attribute));
}

// A GPU has one instruction set, whose handle is the agent's.
hsa_status_t hsa_agent_iterate_isas(hsa_agent_t agent, hsa_status_t (*visit)(hsa_isa_t, void*),
                                    void* context) {
  return visit({agent.handle}, context);
}

hsa_status_t hsa_isa_get_info_alt(hsa_isa_t isa, hsa_isa_info_t attribute, void* out) {
  const std::string name = "amdgcn-amd-amdhsa--" + gpus().at(gpu_index({isa.handle})).target_id;
  if (attribute == HSA_ISA_INFO_NAME_LENGTH) return answer<uint32_t>(out, name.size() + 1);
  if (attribute == HSA_ISA_INFO_NAME) return answer_text(out, name);
  die("an instruction set has no attribute " + std::to_string(attribute));
}
