#include "slim/package/group.h"

#include <algorithm>
#include <list>
#include <unordered_map>

#include <fmt/core.h>

#include "bundler/input/code_object.h"
#include "bundler/input/host_file.h"
#include "bundler/input/offload_bundle.h"
#include "bundler/input/other_code.h"
#include "bundler/write/writer.h"
#include "shim/note/portable_code.h"
#include "slim/package/shim_file.h"
#include "support/checksum.h"
#include "support/host/amounts.h"
#include "support/host/files.h"
#include "support/text.h"

namespace slim {
namespace {

namespace fs = std::filesystem;
using ObjectId = std::pair<std::string, kb::TargetId>;

struct Job {
  const Member* member;
  SlimFile file;
  size_t report;
};

// For a name that goes into a bundle, or into its file name.
std::string plain_name(std::string_view name) {
  constexpr size_t longest = 100;
  std::string plain(name.substr(0, longest));
  const auto is_odd = [](unsigned char c) { return std::isalnum(c) == 0 && c != '.' && c != '-'; };
  std::ranges::replace_if(plain, is_odd, '_');
  return plain;
}

// Only --mode lazy needs these: to `auto`, every exported key escapes.
std::unordered_set<std::string> shared_symbols(const Group& group) {
  std::unordered_map<std::string, const Member*> first_users;
  std::unordered_set<std::string> shared;
  for (const Member& member : group.members) {
    const kb::MappedFile mapping(member.source);
    if (!bundler::is_host_elf(mapping.bytes())) continue;
    try {
      const ElfFile file(mapping.bytes());
      for (const Symbol& symbol : file.symbols()) {
        const auto first = first_users.try_emplace(std::string(symbol.name), &member).first;
        if (first->second != &member) shared.insert(first->first);
      }
    } catch (const kb::Error&) {  // NOLINT(bugprone-empty-catch): what cannot be read cannot load
    }
  }
  return shared;
}

// Throws Unsupported for GPU code in a form that is no linked file's.
void refuse_other_code(const Member& member) {
  const kb::MappedFile mapping(member.source);
  if (bundler::is_archive(mapping.bytes())) {
    const bool has_code = mapping.bytes().find(".hip_fatbin") != kb::Bytes::npos ||
                          mapping.bytes().find(".nv_fatbin") != kb::Bytes::npos;
    if (has_code) throw Unsupported("it is a static archive");
  } else if (bundler::is_for_gpu(mapping.bytes()) ||
             bundler::starts_offload_bundle(mapping.bytes())) {
    throw Unsupported("it is GPU code that its library opens by name");
  } else if (!bundler::is_host_elf(mapping.bytes())) {
    const std::string_view other = bundler::other_code_in_file(member.name, mapping.bytes());
    if (!other.empty()) throw Unsupported(fmt::format("it is {}", other));
  }
}

class GroupSlimmer {
 public:
  GroupSlimmer(const Group& group, const fs::path& root, const Settings& settings)
      : group_(group), root_(root), settings_(settings), request_(settings.request) {}

  InputReport run() && {
    if (request_.mode == ModeFlag::lazy) shared_symbols_ = shared_symbols(group_);
    for (const Member& member : group_.members) {
      settings_.progress("reading files", &member - group_.members.data(), group_.members.size());
      plan(member);
    }
    for (const std::string& arch : arches_of_parts()) write_part(arch);
    if (std::ranges::any_of(jobs_,
                            [](const Job& job) { return job.file.plan().hooking.has_value(); })) {
      const fs::path name = group_.runtime_folder / shim::shim_name;
      kb::AtomicFile file(root_ / name);
      file.append(shim_file());
      file.set_permissions(0755);
      file.commit();
      report_.added.push_back({name, file.size()});
    }
    for (const Job& job : jobs_) write_file(job);
    return std::move(report_);
  }

 private:
  void plan(const Member& member) {
    if (kb::name_of(member.name) == shim::shim_name || member.name.ends_with(".kbundle")) return;
    const uint64_t size = fs::file_size(member.source);
    FileReport report = {.path = member.name, .bytes_before = size, .bytes_after = size};
    try {
      refuse_other_code(member);
      const Surroundings surroundings = {
          shim_file().empty() ? "this build of aiter-aot has no shim" : member.why_no_shim,
          &shared_symbols_};
      std::optional<FilePlan> plan = plan_file(member.source, request_, surroundings);
      if (!plan) return;
      jobs_.push_back({&member, SlimFile(std::move(*plan), plain_name(kb::name_of(member.name))),
                       report_.files.size()});
      warn_of(jobs_.back());
    } catch (const Unsupported& obstacle) {
      report.why_unchanged = obstacle.what();
    } catch (const kb::Error& error) {
      if (error.status() == kb::Error::io_failure) throw;
      report.why_unchanged = error.what();
      settings_.diagnostics->warning(member.place, report.why_unchanged + "; copied unchanged");
    }
    report_.files.push_back(std::move(report));
  }

  void warn_of(const Job& job) const {
    const FilePlan& plan = job.file.plan();
    for (const kb::Gpu& gpu : request_.gpus) {
      if (kb::is_cuda(gpu.id.arch) != (plan.vendor == shim::Vendor::cuda)) continue;
      const auto suits = [&](const ContainerEntry& entry) {
        return !entry.is_placeholder && shim::can_run(entry.target, gpu.id);
      };
      const auto serves = [&](const UnitPlan& unit) {
        return std::ranges::any_of(unit.container->entries, suits);
      };
      if (std::ranges::any_of(plan.units, serves)) continue;
      settings_.diagnostics->warning(job.member->place, "it has no code for " + gpu.id.str());
    }
    const auto forced = std::ranges::count(plan.units, shim::Mode::forced_lazy, &UnitPlan::mode);
    if (forced == 0) return;
    settings_.diagnostics->warning(
        job.member->place,
        fmt::format("--mode lazy is not known to be safe for {}: a launch fails if another file "
                    "hands the runtime the address of a kernel that this one has not used yet",
                    kb::counted(forced, "unit")));
  }

  // One empty name, unless there is a bundle for each arch.
  std::set<std::string> arches_of_parts() const {
    if (!request_.split) return {""};
    std::set<std::string> arches;
    for (const kb::Gpu& gpu : request_.gpus) arches.emplace(kb::plain_arch(gpu.id.arch));
    if (!arches.empty()) return arches;
    for (const Job& job : jobs_) {
      for (const auto& object : job.file.objects())
        arches.emplace(kb::plain_arch(object.target.arch));
    }
    return arches;
  }

  void write_part(const std::string& arch) {
    bundler::Contents contents = {.compression = settings_.compression,
                                  .reading = bundler::Reading::one_at_a_time};
    std::set<ObjectId> taken;  // two copies of a library have the same objects
    for (const Job& job : jobs_) {
      for (const bundler::Object& object : job.file.objects()) {
        if (!shim::belongs_in_bundle(object.target, arch)) continue;
        if (taken.emplace(object.name, object.target).second) contents.objects.push_back(object);
      }
    }
    if (contents.objects.empty()) return;
    // With a hash in its name, it cannot replace the bundle that an earlier output still needs.
    const std::string name = fmt::format("{}-{}{:08x}.kbundle", plain_name(group_.stem),
                                         arch.empty() ? "" : plain_name(arch) + "-",
                                         kb::checksum(bundler::fingerprint(contents)) >> 32);
    kb::AtomicFile file(root_ / group_.runtime_folder / name);
    const bundler::WrittenSizes sizes =
        bundler::write_bundle(contents, settings_.threads, file, settings_.progress);
    file.commit();
    for (size_t i = 0; i < contents.objects.size(); ++i) {
      stored_[{contents.objects[i].name, contents.objects[i].target}] += sizes.frames[i];
    }
    parts_.push_back({name, arch, group_.wheel_of ? group_.wheel_of(arch) : ""});
    report_.added.push_back({group_.runtime_folder / name, file.size(), arch});
  }

  Linkage linkage_of(const Job& job) const {
    Linkage linkage;
    std::set<std::string> targets;
    for (const UnitPlan& unit : job.file.plan().units) {
      for (size_t i = 0; i < unit.places.size() && !unit.is_pinned; ++i) {
        const kb::TargetId& target = unit.container->entries[i].target;
        if (unit.places[i] != shim::Place::dropped && !target.arch.empty())
          targets.insert(target.str());
      }
    }
    if (targets.empty()) {
      for (const kb::Gpu& gpu : request_.gpus) targets.insert(gpu.id.str());
    }
    linkage.targets = kb::join(targets, ", ");
    for (const fs::path& folder : job.member->folders) {
      const std::string path = ("/" / group_.runtime_folder).lexically_relative("/" / folder);
      if (std::ranges::count(linkage.folders, path) == 0) linkage.folders.push_back(path);
    }
    for (const shim::Part& part : parts_) {
      const auto is_in_it = [&](const auto& object) {
        return shim::belongs_in_bundle(object.target, part.arch);
      };
      if (std::ranges::any_of(job.file.objects(), is_in_it)) linkage.parts.push_back(part);
    }
    return linkage;
  }

  void write_file(const Job& job) {
    settings_.progress("writing files", job.report, report_.files.size());
    FileReport& report = report_.files[job.report];
    kb::AtomicFile file(root_ / job.member->name);
    report.arches = job.file.write(
        linkage_of(job), [&](uint64_t offset, kb::Bytes bytes) { file.write_at(offset, bytes); });
    file.set_permissions(job.member->permissions);
    file.commit();
    report.bytes_after = file.size();
    for (const bundler::Object& object : job.file.objects()) {
      report.arches[object.target].in_bundle +=
          std::exchange(stored_[{object.name, object.target}], 0);
    }
    for (const UnitPlan& unit : job.file.plan().units) {
      report.units.push_back({unit.mode_name(), unit.reason});
    }
  }

  const Group& group_;
  const fs::path& root_;
  const Settings& settings_;
  const Request& request_;
  std::unordered_set<std::string> shared_symbols_;
  std::list<Job> jobs_;
  std::vector<shim::Part> parts_;
  std::map<ObjectId, uint64_t> stored_;
  InputReport report_;
};

}  // namespace

InputReport slim_group(const Group& group, const fs::path& root, const Settings& settings) {
  return GroupSlimmer(group, root, settings).run();
}

}  // namespace slim
