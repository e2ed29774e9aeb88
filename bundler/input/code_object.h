#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "loader/gpu/target.h"
#include "support/mapped_file.h"

namespace bundler {

// What a kernel takes from the GPU, as the object's metadata states it.
struct KernelInfo {
  std::string symbol;
  uint64_t vgprs = 0;
  uint64_t agprs = 0;
  uint64_t sgprs = 0;
  uint64_t lds_bytes = 0;
  uint64_t scratch_bytes = 0;
  uint64_t vgpr_spills = 0;
  uint64_t sgpr_spills = 0;
  bool has_dynamic_stack = false;  // by recursion or alloca, on top of `scratch_bytes`
};

struct KernelResource {
  const char* name;
  uint64_t KernelInfo::* field;
};
inline constexpr auto kernel_resources = std::to_array<KernelResource>({
    {"vgprs", &KernelInfo::vgprs},
    {"agprs", &KernelInfo::agprs},
    {"sgprs", &KernelInfo::sgprs},
    {"lds_bytes", &KernelInfo::lds_bytes},
    {"scratch_bytes", &KernelInfo::scratch_bytes},
    {"vgpr_spills", &KernelInfo::vgpr_spills},
    {"sgpr_spills", &KernelInfo::sgpr_spills},
});

struct CodeObjectInfo {
  kb::TargetId target;
  unsigned version = 0;             // of the code object format: 3 to 6, or 7 or 8 for a cubin
  std::string producer;             // the compiler named in .comment; empty for bare assembly
  std::vector<KernelInfo> kernels;  // sorted by symbol
};

// Checks that `bytes` is a whole, loadable AMDGPU ELF or cubin, and describes it. Throws an Error
// at `place` that says what is wrong with it.
CodeObjectInfo inspect_code_object(kb::Bytes bytes, const std::string& place);

// The same, but with only the target and the kernels' symbols, which is far quicker.
CodeObjectInfo skim_code_object(kb::Bytes bytes, const std::string& place);

// Throws an Error at `place` unless the loader, which goes by the metadata, will find the kernels
// that `info` lists.
void check_loadable(kb::Bytes bytes, const CodeObjectInfo& info, const std::string& place);

// The instructions of each function of a sound object, by its symbol.
std::map<std::string_view, kb::Bytes> read_functions(kb::Bytes bytes, const std::string& place);

// Whether `bytes` starts as an ELF file for a GPU, sound or not.
bool is_for_gpu(kb::Bytes bytes);

// Whether it is such a file, and has yet to go through a linker.
bool is_unlinked(kb::Bytes bytes);

}  // namespace bundler
