#include "aot/doctor/checks.h"

#include <unistd.h>

#include <map>
#include <set>

#include <fmt/core.h>

#include "aot/doctor/toolchain_check.h"
#include "aot/plan/active_gpu.h"
#include "aot/triage/replacements.h"
#include "aot/triage/sources.h"
#include "bundler/model/selection.h"
#include "loader/lookup/bundle.h"
#include "support/host/amounts.h"
#include "support/text.h"

namespace aot {
namespace {

using Level = Finding::Level;

struct Host {
  const kb::Runtime* runtime = nullptr;
  std::set<kb::Gpu> gpus;
  std::optional<kb::Gpu> active;
};

std::vector<kb::Gpu> driver_gpus_or_none() {
  try {
    return driver_gpus();
  } catch (const kb::Error&) {
    return {};
  }
}

std::string cure_for_no_device(const std::vector<kb::Gpu>& known_to_driver) {
  if (known_to_driver.empty()) {
    return "the kernel driver lists no GPU: load amdgpu, and give a container /dev/kfd and "
           "/dev/dri";
  }
  const std::string listed = "the kernel driver lists " + known_to_driver.front().target().str();
  for (const char* name : {"ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"}) {
    if (const char* const value = std::getenv(name)) {
      return fmt::format("{}: check {}={}", listed, name, kb::quote(value));
    }
  }
  if (access("/dev/kfd", R_OK | W_OK) != 0) {
    return listed + ", but /dev/kfd cannot be opened: join its group, or give it to the container";
  }
  return listed + ": install a ROCm that supports it";
}

void check_devices(Host& host, std::vector<Finding>& findings) {
  const size_t active = host.runtime->active_device();
  const size_t count = std::min(host.runtime->device_count(), kb::max_devices);
  for (size_t device = 0; device < count; ++device) {
    const kb::Gpu& gpu = host.runtime->gpu(device);
    findings.push_back({Level::ok, fmt::format("device {}", device),
                        gpu.str() + (device == active ? " (active)" : "")});
    host.gpus.insert(gpu);
  }
  host.active = host.runtime->gpu(active);
}

std::string cure_for_cuda(int status) {
  if (status == KB_NO_RUNTIME) {
    return "install NVIDIA's driver, or set KBUNDLE_CUDA_LIBRARY to the path of its libcuda.so.1";
  }
  return "check nvidia-smi and CUDA_VISIBLE_DEVICES, and give a container the GPU";
}

Host check_runtime(Level if_missing, std::vector<Finding>& findings) {
  Host host;
  try {
    host.runtime = &kb::runtime();
    findings.push_back({Level::ok, "runtime", host.runtime->description()});
    check_devices(host, findings);
    return host;
  } catch (const kb::Error& error) {
    if (kb::prefers_cuda()) {
      findings.push_back({if_missing, error.status() == KB_NO_RUNTIME ? "runtime" : "devices",
                          error.what(), cure_for_cuda(error.status())});
      return host;
    }
    const std::vector<kb::Gpu> known_to_driver = driver_gpus_or_none();
    host.gpus.insert(known_to_driver.begin(), known_to_driver.end());
    if (error.status() == KB_NO_RUNTIME) {
      if (host.runtime != nullptr) findings.pop_back();
      host.runtime = nullptr;
      findings.push_back({if_missing, "runtime", error.what(),
                          "install ROCm's HIP runtime, or set KBUNDLE_HIP_LIBRARY to the path of "
                          "libamdhip64.so, such as the one in PyTorch's wheel"});
    } else if (error.status() == KB_NO_DEVICE) {
      findings.push_back(
          {if_missing, "devices", error.what(), cure_for_no_device(known_to_driver)});
    } else {
      findings.push_back({Level::problem, "devices", error.what(),
                          "read dmesg, and check that ROCm's version suits the kernel driver"});
    }
  }
  return host;
}

// Of the objects that the host's GPUs would load, or of all of them if it has none.
void check_versions(const kb::SearchPath& path, const Host& host, std::vector<Finding>& findings) {
  const bundler::Selection selection = {host.gpus};
  std::map<kb::Incompatibility, uint64_t> counts;
  for (const auto& file : path.files()) {
    file->objects().for_each([&](const kb::ObjectEntry& object) {
      if (!selection.admits(object.target)) return;
      if (const auto why = host.runtime->incompatibility(file->frames().read(object.frame))) {
        ++counts[*why];
      }
    });
  }
  for (const auto& [why, count] : counts) {
    findings.push_back(
        {Level::problem, "code", kb::counted(count, "object") + ": " + why.cause, why.cure});
  }
}

// Such an op is only a warning, since it may be tuned for other arches alone.
constexpr std::string_view cure_for_unserved_ops =
    "build without --keep-going to see which kernels fail, and check that the tables have rows "
    "for your targets";

std::string cure_for_features(const kb::TargetId& built_for, const kb::TargetId& device) {
  kb::TargetId needed = built_for;
  if (needed.sramecc != kb::Feature::any) needed.sramecc = device.sramecc;
  if (needed.xnack != kb::Feature::any) needed.xnack = device.xnack;
  std::string cure = fmt::format("add code that is compiled for {}, or for {} with no setting",
                                 needed.str(), needed.arch);
  // ECC is the administrator's choice, but each process chooses xnack.
  if (needed.sramecc == built_for.sramecc) {
    cure += fmt::format("; or run with HSA_XNACK={}", built_for.xnack == kb::Feature::on ? 1 : 0);
  }
  return cure;
}

// What the tables of a bundle hold for one GPU.
struct Service {
  uint64_t rows = 0;
  std::vector<std::string> ops_for_other_counts;
  std::vector<std::string> unserved_ops;
  std::map<std::string, kb::FeatureConflict> conflicts;  // by object
};

// Throws if the GPU's arch, or an object that its rows need, is missing.
Service measure_service(kb::Bundle& bundle, const kb::Gpu& gpu) {
  const kb::SearchPath& path = bundle.path();
  path.require_support(gpu);
  Service service;
  for (const std::string& op : path.op_names()) {
    const kb::Route route(path, bundle.modules(), op, gpu, false);
    uint64_t own_rows = 0;
    for (const kb::ServedTable& served : route.own_tables()) {
      own_rows += served.table().size();
      for (const auto& [kernel, conflict] : served.conflicts()) {
        service.conflicts.emplace(conflict.object, conflict);
      }
      for (uint64_t kernel = 0; kernel < served.table().kernel_count(); ++kernel) {
        if (served.conflicts().contains(kernel)) continue;
        const kb::KernelRecord record = served.table().kernel(kernel);
        for (const std::string_view object : record.objects()) path.find_objects(gpu, object);
      }
    }
    const auto has_rows = [](const kb::ServedTable& other) { return other.table().size() != 0; };
    if (own_rows == 0 && std::ranges::any_of(route.other_counts(), has_rows)) {
      service.ops_for_other_counts.push_back(op);
    } else if (route.own_tables().empty()) {
      service.unserved_ops.push_back(op);
    }
    service.rows += own_rows;
  }
  return service;
}

Finding judge_service(const Service& service, const std::string& target) {
  if (!service.conflicts.empty()) {
    const kb::FeatureConflict& first = service.conflicts.begin()->second;
    const size_t others = service.conflicts.size() - 1;
    return {Level::problem, target,
            first.str() + (others == 0 ? "" : "; nor can " + kb::counted(others, "other object")),
            cure_for_features(first.built_for, first.device)};
  }
  std::vector<std::string> gaps;
  std::vector<std::string> cures;
  if (!service.unserved_ops.empty()) {
    gaps.push_back("no row and no default kernel for " + kb::join(service.unserved_ops, ", "));
    cures.emplace_back(cure_for_unserved_ops);
  }
  if (!service.ops_for_other_counts.empty()) {
    gaps.push_back("only other CU counts have rows for " +
                   kb::join(service.ops_for_other_counts, ", "));
    cures.push_back("tune for " + target +
                    " and add it to --targets, or let lookups borrow the nearest count");
  }
  if (!gaps.empty()) {
    return {Level::warning, target, kb::join(gaps, "; ", kb::printable), kb::join(cures, "; ")};
  }
  return {Level::ok, target,
          service.rows == 0 ? "served" : "served, with " + kb::counted(service.rows, "row")};
}

void check_tables(const Sources& sources, kb::Bundle& bundle, const kb::Gpu& gpu,
                  std::vector<Finding>& findings) {
  const std::string target = gpu.target().str();
  try {
    findings.push_back(judge_service(measure_service(bundle, gpu), target));
  } catch (const kb::Error& error) {
    const std::optional<kb::TargetId> other = bundle.path().conflicting_target_id(gpu);
    std::string cure = sources.cure_for(gpu.id.arch);
    if (cure.empty())
      cure = "install the wheel for " + gpu.id.arch + ", or build with --targets " + target;
    if (other && error.status() == KB_UNSUPPORTED_DEVICE) cure = cure_for_features(*other, gpu.id);
    findings.push_back({Level::problem, target, std::string(error.cause()), cure});
  }
}

// What can be said with no GPU to ask about.
void check_ops(const kb::SearchPath& path, std::vector<Finding>& findings) {
  std::set<std::string> ops = path.op_names();
  for (const auto& file : path.files()) {
    std::erase_if(ops, [&](const std::string& op) {
      const std::unique_ptr<kb::OpEntry> entry = file->find_op(op);
      return entry && !entry->targets().empty();
    });
  }
  if (ops.empty()) return;
  findings.push_back(
      {Level::warning, "ops",
       "no target has a row or a default kernel for " + kb::join(ops, ", ", kb::printable),
       std::string(cure_for_unserved_ops)});
}

// The runtime may refuse code for reasons that nothing here knows of, so it is asked.
void try_loading(kb::Bundle& bundle, const Host& host, std::vector<Finding>& findings) {
  std::optional<std::string> name;
  for (const auto& file : bundle.path().files()) {
    file->objects().for_each([&](const kb::ObjectEntry& object) {
      if (!name && kb::suitability(object.target, host.active->id)) name = object.name;
    });
  }
  if (!name) return;
  try {
    const auto [file, frame] = bundle.path().find_objects(*host.active, *name).front();
    for (const kb::Signature& kernel : host.runtime->inspect(file->frames().read(frame))) {
      bundle.kernel(*name, kernel.symbol).load();
    }
    findings.push_back({Level::ok, "load", "the active device loaded " + kb::quote(*name)});
  } catch (const kb::Error& error) {
    findings.push_back({Level::problem, "load", std::string(error.cause()),
                        fmt::format("run again with {} for the runtime's own reason",
                                    kb::is_cuda(host.active->id.arch) ? "CUDA_LOG_FILE=stderr"
                                                                      : "AMD_LOG_LEVEL=3")});
  }
}

std::string cure_for_bundle(int status) {
  if (status == KB_IO_ERROR) return "check the path";
  if (status == KB_NOT_FOUND) return "do as that says, or give the server's Python as --python";
  return status == KB_UNSUPPORTED_VERSION ? "upgrade aiter-aot and kbundle"
                                          : "install or build it again";
}

std::optional<Sources> find_and_verify(const std::vector<std::string>& words,
                                       const std::string& python, std::vector<Finding>& findings) {
  try {
    Sources sources(words, python);
    const std::unique_ptr<kb::Bundle> bundle = sources.open();
    for (const auto& file : bundle->path().files()) kb::verify(*file);
    findings.push_back({Level::ok, "bundle",
                        kb::printable(bundle->path().name()) + " is sound, and built for " +
                            kb::join(bundle->path().target_names(), ", ", kb::printable)});
    return sources;
  } catch (const kb::Error& error) {
    findings.push_back({Level::problem, "bundle", error.what(), cure_for_bundle(error.status())});
    return std::nullopt;
  }
}

void check_overlays(const kb::SearchPath& path, std::vector<Finding>& findings) {
  const std::vector<Replacement> replacements = find_replacements(path);
  if (replacements.empty()) return;
  findings.push_back({Level::warning, "overlay", kb::join(replacements, "\n", &Replacement::str),
                      "if that is not meant, build the overlay from the release's source and "
                      "compiler, or give its kernels new names"});
}

void check_bundle(const Sources& sources, kb::Bundle& bundle, const Host& host,
                  std::vector<Finding>& findings) {
  check_overlays(bundle.path(), findings);
  if (host.gpus.empty()) check_ops(bundle.path(), findings);
  std::set<std::pair<kb::TargetId, uint32_t>> seen;
  for (const kb::Gpu& gpu : host.gpus) {
    if (seen.emplace(gpu.id, gpu.cu_count).second) check_tables(sources, bundle, gpu, findings);
  }
  if (host.runtime == nullptr) return;
  const size_t before = findings.size();
  check_versions(bundle.path(), host, findings);
  if (host.active && findings.size() == before) try_loading(bundle, host, findings);
}

}  // namespace

std::vector<Finding> examine_host(const std::vector<std::string>& bundles,
                                  const std::string& python,
                                  const std::optional<std::string>& compiler,
                                  const std::set<std::string>& arches,
                                  kb::Diagnostics& diagnostics) {
  std::vector<Finding> on_runtime;
  const Host host = check_runtime(bundles.empty() ? Level::warning : Level::problem, on_runtime);
  std::set<std::string> tried = arches;
  for (const kb::Gpu& gpu : host.gpus) {
    if (arches.empty() && kb::find_arch(gpu.id.arch) != nullptr) tried.insert(gpu.id.arch);
  }
  const bool is_asked = compiler || !arches.empty();
  std::vector<Finding> findings =
      check_toolchains(compiler, tried, is_asked ? Level::problem : Level::warning, diagnostics);
  std::ranges::move(on_runtime, std::back_inserter(findings));
  if (bundles.empty()) return findings;
  if (const auto sources = find_and_verify(bundles, python, findings))
    check_bundle(*sources, *sources->open(), host, findings);
  return findings;
}

}  // namespace aot
