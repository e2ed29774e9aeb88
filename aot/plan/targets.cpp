#include "aot/plan/targets.h"

#include <fmt/core.h>

#include "aot/plan/active_gpu.h"
#include "support/host/usage_error.h"
#include "support/text.h"

namespace aot {
namespace {

std::vector<std::string> entries_of(std::string_view list, const std::string& source) {
  std::vector<std::string> entries;
  for (const std::string_view entry : kb::split(list, ";,")) {
    if (!kb::trim(entry).empty()) entries.emplace_back(kb::trim(entry));
  }
  if (entries.empty()) throw kb::UsageError(source, kb::quote(list) + " names no target");
  return entries;
}

kb::Gpu parse_gpu_entry(const std::string& entry, const std::string& source) {
  try {
    return kb::parse_gpu(entry);
  } catch (const kb::Error& error) {
    throw kb::UsageError(source, error.what());
  }
}

// Its count is 0 if the entry gives none.
kb::Target parse_entry(const std::string& entry, const std::string& source) {
  const kb::Gpu gpu = parse_gpu_entry(entry, source);
  if (gpu != kb::Gpu{.id = {gpu.id.arch}, .cu_count = gpu.cu_count}) {
    throw kb::UsageError(source,
                         fmt::format("bad target {}: a target is arch:cu_num, and serves every "
                                     "chip and every xnack and sramecc setting; write {}",
                                     kb::quote(entry), gpu.target().str()));
  }
  return gpu.target();
}

kb::Target with_default_count(kb::Target target, const std::string& source) {
  if (kb::is_generic(target.arch)) {
    throw kb::UsageError(source,
                         fmt::format("bad target '{}': no GPU has a generic arch, so name the "
                                     "arches that it stands for",
                                     target.str()));
  }
  if (target.cu_count == 0) target.cu_count = kb::default_cu_count(target.arch);
  if (target.cu_count == 0) {
    throw kb::UsageError(source,
                         fmt::format("'{0}' has no default CU count; write {0}:COUNT, with the "
                                     "Compute Units that rocminfo shows",
                                     target.arch));
  }
  return target;
}

kb::Target active_target(kb::Diagnostics& diagnostics) {
  const ActiveGpu active = find_active_gpu(diagnostics);
  if (!active.gpu) {
    throw kb::Error(
        "no active GPU to take the target from, so name the targets, as in --targets "
        "\"gfx942:304;gfx950:256\"\n  " +
        active.why_none);
  }
  if (kb::find_arch(active.gpu->id.arch) == nullptr) {
    throw kb::Error("the active GPU has an unknown arch: " + kb::quote(active.gpu->id.arch));
  }
  return active.gpu->target();
}

bool is_native(std::string_view entry) { return kb::equal_ignoring_case(entry, "native"); }

std::optional<uint32_t> count_from_environment() {
  const auto text = kb::environment("CU_NUM");
  if (!text) return std::nullopt;
  const uint32_t count = kb::parse_integer<uint16_t>(*text).value_or(0);
  if (count == 0) {
    throw kb::UsageError("CU_NUM", kb::quote(*text) + " is not a positive integer, at most 65535");
  }
  return count;
}

// The older variables have no effect beside AITER_GPU_TARGETS, so even a malformed one only warns.
void warn_of_ignored_variables(const TargetList& list, kb::Diagnostics& diagnostics) {
  if (list.all) return;
  const auto any_target = [&](auto fits) { return std::ranges::any_of(list.targets, fits); };
  const std::string arches = kb::environment("GPU_ARCHS").value_or("");
  for (const std::string_view entry : kb::split(arches, ";,")) {
    const std::string arch = kb::to_lower(kb::trim(kb::split(entry, ":")[0]));
    if (arch.empty() || is_native(arch)) continue;
    if (!any_target([&](const kb::Target& target) { return target.arch == arch; })) {
      diagnostics.warning("GPU_ARCHS",
                          kb::quote(arch) + " is left out, since AITER_GPU_TARGETS wins");
    }
  }
  if (const auto text = kb::environment("CU_NUM")) {
    const auto count = kb::parse_integer<uint32_t>(*text);
    if (!any_target([&](const kb::Target& target) { return target.cu_count == count; })) {
      diagnostics.warning("CU_NUM", kb::quote(*text) + " matches no target of AITER_GPU_TARGETS");
    }
  }
}

TargetList from_arches(std::string_view arches, kb::Diagnostics& diagnostics) {
  const std::string source = "GPU_ARCHS";
  const std::optional<uint32_t> count = count_from_environment();
  std::optional<ActiveGpu> active;
  TargetList list;
  for (const std::string& entry : entries_of(arches, source)) {
    kb::Target target = is_native(entry) ? active_target(diagnostics) : parse_entry(entry, source);
    if (count && (target.cu_count == 0 || is_native(entry))) target.cu_count = *count;
    if (target.cu_count == 0 && !active) active = find_active_gpu(diagnostics);
    if (target.cu_count == 0 && active->gpu && active->gpu->id.arch == target.arch) {
      target = active->gpu->target();
      diagnostics.note(fmt::format("GPU_ARCHS names {}; taking the active device's CU count, {}",
                                   target.arch, target.cu_count));
    }
    list.targets.insert(with_default_count(target, source));
  }
  return list;
}

}  // namespace

TargetList parse_target_list(std::string_view list, const std::string& source,
                             kb::Diagnostics& diagnostics) {
  TargetList parsed;
  for (const std::string& entry : entries_of(list, source)) {
    if (kb::equal_ignoring_case(entry, "all")) {
      parsed.all = true;
    } else if (is_native(entry)) {
      parsed.targets.insert(active_target(diagnostics));
    } else {
      parsed.targets.insert(with_default_count(parse_entry(entry, source), source));
    }
  }
  return parsed;
}

std::set<kb::Gpu> parse_gpu_list(const std::optional<std::string>& flag,
                                 kb::Diagnostics& diagnostics) {
  const std::string source = "--targets";
  std::set<kb::Gpu> gpus;
  bool all = false;
  for (const std::string& entry : entries_of(flag.value_or("all"), source)) {
    if (kb::equal_ignoring_case(entry, "all")) {
      all = true;
      continue;
    }
    const kb::Gpu gpu =
        parse_gpu_entry(is_native(entry) ? active_target(diagnostics).str() : entry, source);
    if (gpu.chip != 0) {
      throw kb::UsageError(source,
                           "bad target " + kb::quote(entry) + ": an arch keeps all its chips");
    }
    gpus.insert(gpu);
  }
  if (all) gpus.clear();
  return gpus;
}

kb::Gpu parse_one_gpu(const std::string& text, kb::Diagnostics& diagnostics) {
  if (kb::equal_ignoring_case(kb::trim(text), "native")) {
    const ActiveGpu active = find_active_gpu(diagnostics);
    if (active.gpu) return *active.gpu;
    throw kb::Error("there is no active GPU, so give --target, as in gfx942:304\n  " +
                    active.why_none);
  }
  try {
    return kb::with_cu_count(kb::parse_gpu(text));
  } catch (const kb::Error& error) {
    throw kb::UsageError("--target", error.what());
  }
}

std::set<std::string> named_arches(const std::optional<std::string>& flag,
                                   kb::Diagnostics& diagnostics) {
  const char* source = kb::environment("AITER_GPU_TARGETS") ? "AITER_GPU_TARGETS" : "GPU_ARCHS";
  const std::string list = flag.value_or(kb::environment(source).value_or("all"));
  if (flag) source = "--targets";
  std::set<std::string> arches;
  for (const std::string& entry : entries_of(list, source)) {
    if (kb::equal_ignoring_case(entry, "all") || (is_native(entry) && !flag)) return {};
    arches.insert(is_native(entry) ? active_target(diagnostics).arch
                                   : parse_gpu_entry(entry, source).id.arch);
  }
  return arches;
}

TargetList resolve_targets(const std::optional<std::string>& flag, kb::Diagnostics& diagnostics) {
  if (flag) return parse_target_list(*flag, "--targets", diagnostics);
  if (const auto text = kb::environment("AITER_GPU_TARGETS")) {
    TargetList list = parse_target_list(*text, "AITER_GPU_TARGETS", diagnostics);
    warn_of_ignored_variables(list, diagnostics);
    return list;
  }
  return from_arches(kb::environment("GPU_ARCHS").value_or("native"), diagnostics);
}

}  // namespace aot
