#include "bundler/jit/caches.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include "bundler/jit/entry.h"
#include "support/host/files.h"
#include "support/host/parallel.h"
#include "support/text.h"

namespace bundler {
namespace {

constexpr uint64_t max_member_size = 64 << 20;
constexpr std::string_view timings_suffix = ".autotune.json";

enum class Role { foreign, unneeded, triton_kernel, host_module, timings, flydsl_kernel };

Role role_of(const InputFile& file) {
  static const RE2 triton_key("(?:.*/)?[A-Z2-7]{52}/(.*)");
  static const RE2 flydsl_key(R"(.*/(?:[0-9a-f]{16}|[0-9a-f]{64})\.(pkl|lock))");
  std::string name;
  if (RE2::FullMatch(file.name, flydsl_key, &name)) {
    // Other programs name their pickles by a hash too.
    const std::string start =
        kb::first_bytes(std::filesystem::path(file.path).replace_extension("pkl"), 128);
    const bool is_flydsls = kb::mentions(start, "flydsl") ||
                            kb::is_file(std::filesystem::path(file.path).replace_extension("lock"));
    return !is_flydsls ? Role::foreign : name == "pkl" ? Role::flydsl_kernel : Role::unneeded;
  }
  if (file.path.filename() == flydsl_version_file) return Role::unneeded;
  if (!RE2::FullMatch(file.name, triton_key, &name)) return Role::foreign;
  if (kb::mentions(name, "/")) return Role::unneeded;  // it is still being written
  if (name.starts_with("__grp__")) return Role::triton_kernel;
  if (name.ends_with(".so")) return Role::host_module;
  if (name.ends_with(timings_suffix)) return Role::timings;
  const std::string group = "__grp__" + file.path.stem().string() + ".json";
  const bool stands_alone =
      has_object_extension(name) && !kb::is_file(file.path.parent_path() / group);
  return stands_alone ? Role::foreign : Role::unneeded;
}

class Collector {
 public:
  explicit Collector(const Selection& selection) : selection_(selection) {}

  void add_kernel(std::vector<Object> objects) {
    if (objects.empty()) return;
    const Object& metadata = objects.back();
    arches_[std::filesystem::path(metadata.name).stem()].emplace(
        kb::plain_arch(metadata.target.arch));
    for (Object& object : objects) add(std::move(object));
  }

  // It serves all the arches of its make.
  void add_host_module(const InputFile& file) {
    const std::string bytes = read_entry_file(file.path, max_member_size);
    if (!bytes.starts_with("\177ELF")) throw kb::Error(file.path, "this is not a shared library");
    const bool is_for_cuda = kb::mentions(bytes, "libcuda.so");
    std::set<std::string> arches;
    for (const auto& [kernel, own] : arches_) arches.insert(own.begin(), own.end());
    if (arches.empty()) {
      for (const kb::Gpu& gpu : selection_.gpus) arches.emplace(kb::plain_arch(gpu.id.arch));
    }
    for (const std::string& arch : arches) {
      if (kb::is_cuda(arch) == is_for_cuda) add(jit_member(file.name, bytes, {arch}));
    }
    if (arches.empty())
      warn(file, "this host module is left out: give --targets, since no kernel tells its arch");
  }

  // Triton keeps them by arch alone, though they depend on the CU count.
  void add_timings(const InputFile& file) {
    static const RE2 with_target(R"(.*\.(\w+)-\d+\.autotune\.json)");
    const std::string bytes = read_entry_file(file.path, max_member_size);
    if (std::string arch; RE2::FullMatch(file.name, with_target, &arch) && kb::find_arch(arch))
      return add(jit_member(file.name, bytes, {arch}));

    const std::string stem = file.name.substr(0, file.name.size() - timings_suffix.size());
    const std::set<std::string>& arches = arches_[std::string(kb::name_of(stem))];
    std::set<kb::Target> targets;
    bool is_wanted = selection_.gpus.empty();
    for (const kb::Gpu& gpu : selection_.gpus) {
      const std::string arch(kb::plain_arch(gpu.id.arch));
      is_wanted |= arches.contains(arch);
      if (arches.contains(arch) && gpu.cu_count != 0) targets.insert({arch, gpu.cu_count});
    }
    if (targets.size() == 1 && arches.size() == 1) {
      const auto& [arch, count] = *targets.begin();
      add(jit_member(fmt::format("{}.{}-{}{}", stem, arch, count, timings_suffix), bytes, {arch}));
    } else if (is_wanted) {
      warn(file,
           "these autotuning results are left out: give the one GPU that measured them, as in "
           "--targets gfx942:304");
    }
  }

  JitEntries entries;

 private:
  void add(Object object) {
    if (selection_.admits(object.target) && seen_.emplace(object.name, object.target).second)
      entries.objects.push_back(std::move(object));
  }

  void warn(const InputFile& file, const std::string& text) {
    entries.warnings.emplace_back(file.path, text);
  }

  const Selection& selection_;
  std::map<std::string, std::set<std::string>> arches_;  // by a kernel's name
  std::set<std::pair<std::string, kb::TargetId>> seen_;
};

}  // namespace

JitEntries take_jit_entries(std::vector<InputFile>& files, const Selection& selection,
                            unsigned threads) {
  std::vector<Role> roles(files.size());
  std::vector<ScannedFile> kernels(files.size());
  kb::parallel_for(files.size(), threads, [&](size_t i) {
    roles[i] = role_of(files[i]);
    if (roles[i] == Role::triton_kernel) kernels[i].objects = read_triton_kernel(files[i]);
    if (roles[i] == Role::flydsl_kernel)
      kernels[i].objects = read_flydsl_kernel(files[i], kernels[i].warnings);
  });

  Collector collector(selection);
  for (ScannedFile& kernel : kernels) {
    collector.add_kernel(std::move(kernel.objects));
    std::ranges::copy(kernel.warnings, std::back_inserter(collector.entries.warnings));
  }
  std::vector<InputFile> others;
  for (size_t i = 0; i < files.size(); ++i) {
    if (roles[i] == Role::host_module) collector.add_host_module(files[i]);
    if (roles[i] == Role::timings) collector.add_timings(files[i]);
    roles[i] == Role::foreign ? others.push_back(files[i])
                              : collector.entries.files.push_back(files[i].path);
  }
  files = std::move(others);
  return std::move(collector.entries);
}

}  // namespace bundler
