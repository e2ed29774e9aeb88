#include "shim/note/portable_code.h"

#include "support/text.h"

namespace shim {
namespace {

constexpr std::string_view ptx_prefix = "compute_";

std::optional<uint32_t> capability_of(std::string_view arch) {
  return kb::parse_integer<uint32_t>(kb::plain_arch(arch).substr(3));
}

}  // namespace

bool is_portable(const kb::TargetId& code) {
  return code.arch == spirv_arch || code.arch.starts_with(ptx_prefix);
}

bool can_run(const kb::TargetId& code, const kb::TargetId& gpu) {
  if (code.arch.empty()) return false;
  if (!is_portable(code)) return kb::suitability(code, gpu).has_value();
  if (code.arch == spirv_arch) return !kb::is_cuda(gpu.arch);
  if (!kb::is_cuda(gpu.arch)) return false;
  // With a suffix, PTX is bound to its GPU or family as a cubin is.
  const std::string arch = "sm_" + code.arch.substr(ptx_prefix.size());
  if (arch != kb::plain_arch(arch)) return kb::suitability({arch}, gpu).has_value();
  return capability_of(arch) <= capability_of(gpu.arch);
}

bool belongs_in_bundle(const kb::TargetId& code, const std::string& arch) {
  return arch.empty() || can_run(code, {arch});
}

}  // namespace shim
