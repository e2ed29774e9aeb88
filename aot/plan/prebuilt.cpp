#include "aot/plan/prebuilt.h"

#include <fcntl.h>

#include <algorithm>
#include <ranges>
#include <variant>

#include <fmt/core.h>

#include "bundler/input/code_object.h"
#include "bundler/input/offload_bundle.h"
#include "support/descriptor.h"
#include "support/host/files.h"
#include "support/host/parallel.h"
#include "support/mapped_file.h"

namespace aot {
namespace {

using Skimmed = std::map<std::string, bundler::CodeObjectInfo>;  // by entry

Skimmed skim(kb::Bytes bytes, const std::string& path) try {
  Skimmed objects;
  if (bundler::starts_offload_bundle(bytes)) {
    for (const auto& [id, object] : bundler::unbundle(bytes)) {
      objects[id] = bundler::skim_code_object(object, id);
    }
  } else {
    objects[""] = bundler::skim_code_object(bytes, "");
  }
  return objects;
} catch (const kb::Error& error) {
  throw kb::Error(path, error.what());
}

// Reading a small file is quicker than mapping it, and threads do not wait on each other to unmap.
Skimmed skim_file(const std::string& path) {
  thread_local std::vector<char> buffer(size_t{256} << 10);
  const kb::Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  const ssize_t size = file ? read(file.get(), buffer.data(), buffer.size()) : -1;
  if (size <= 0 || size == std::ssize(buffer)) return skim(kb::MappedFile(path).bytes(), path);
  return skim({buffer.data(), static_cast<size_t>(size)}, path);
}

kb::TargetId checked_target(kb::Bytes object, const std::string& path) {
  const bundler::CodeObjectInfo info = bundler::inspect_code_object(object, path);
  bundler::check_loadable(object, info, path);
  return info.target;
}

}  // namespace

std::vector<bundler::Object> read_prebuilt(const PrebuiltFile& file, const std::string& name,
                                           const std::string& arch) {
  std::vector<bundler::Object> objects;
  for (const PrebuiltFile& sibling : file.siblings) {
    std::ranges::move(read_prebuilt(sibling, name, arch), std::back_inserter(objects));
  }
  const kb::MappedFile mapping(file.path);
  const kb::Bytes bytes = mapping.bytes();
  if (!file.is_bundled) {
    objects.push_back({name, checked_target(bytes, file.path),
                       kb::Blob::in_file(file.path, 0, bytes.size(), kb::digest_of(bytes))});
    return objects;
  }
  for (auto& [id, object] : bundler::unbundle(bytes)) {
    const kb::TargetId target = checked_target(object, file.path);
    if (!kb::suitability(target, {arch})) continue;
    objects.push_back({name, target, kb::Blob::in_memory(std::move(object))});
  }
  return objects;
}

void PrebuiltFiles::start_scan(const std::string& glob, bool in_background) {
  if (scans_.contains(glob)) return;
  scans_[glob] =
      std::async(in_background && threads_ > 1 ? std::launch::async : std::launch::deferred,
                 [this, glob] { return read_files(glob); });
}

const PrebuiltFiles::Scan& PrebuiltFiles::scan(const std::string& glob) {
  start_scan(glob, false);
  const Scan& scan = scans_[glob].get();
  for (const kb::Error& error : scan.errors) diagnostics_.report(severity_, error);
  return scan;
}

PrebuiltFiles::Scan PrebuiltFiles::read_files(const std::string& glob) {
  Scan scan;
  const std::vector<std::string> matches = files_.find(glob);
  std::vector<std::variant<Skimmed, kb::Error>> results(matches.size());
  kb::parallel_for(matches.size(), std::max(threads_ / 2, 1U), [&](size_t i) {
    const std::string path = project_.path_of(matches[i]);
    try {
      results[i] = skim_file(path);
      // A build that keeps going must know now, while it can still leave the rows out.
      if (severity_ == kb::Severity::error) return;
      for (const auto& [entry, info] : std::get<Skimmed>(results[i])) {
        read_prebuilt({.path = path, .is_bundled = !entry.empty()}, "", info.target.arch);
      }
    } catch (const kb::Error& error) {
      results[i] = error;
    }
  });

  const size_t fixed_folders = glob.rfind('/', glob.find_first_of("*?[")) + 1;
  for (size_t i = 0; i < matches.size(); ++i) {
    if (const auto* error = std::get_if<kb::Error>(&results[i])) {
      scan.errors.push_back(*error);
      continue;
    }
    for (auto& [entry, info] : std::get<Skimmed>(results[i])) {
      for (bundler::KernelInfo& kernel : info.kernels) {
        scan.by_symbol[std::move(kernel.symbol)].push_back(scan.files.size());
      }
      scan.files.push_back({project_.path_of(matches[i]), matches[i].substr(fixed_folders),
                            info.target, !entry.empty()});
    }
  }
  return scan;
}

std::string PrebuiltFiles::without_chip_folder(const std::string& name,
                                               const std::string& arch) const {
  const std::filesystem::path path(name);
  for (const kb::Variant& variant : project_.manifest.variants) {
    if (variant.arch == arch && path.parent_path().filename() == variant.folder) {
      return path.parent_path().parent_path() / path.filename();
    }
  }
  return name;
}

void PrebuiltFiles::add_holder(PrebuiltKernel& kernel, const PrebuiltFile& file,
                               const std::string& arch, const std::string& glob) const {
  const std::string name = without_chip_folder(file.name, arch);
  if (kernel.files.empty() || name == kernel.name) {
    kernel.name = name;
    kernel.files.push_back(file);
    return;
  }
  // Files for one kind of chip, that no GPU would have to choose between, are builds of one object.
  const auto chip_of = [&](const PrebuiltFile& of) {
    return without_chip_folder(of.name, arch) == of.name ? "" : kb::name_of(kb::folder_of(of.name));
  };
  const auto first = std::ranges::find(kernel.files, chip_of(file), chip_of);
  const PrebuiltFile* rival = first == kernel.files.end() ? &kernel.files.front() : nullptr;
  const auto consider = [&](const PrebuiltFile& other) {
    if (other.target == file.target) rival = &other;
  };
  for (const PrebuiltFile& other : kernel.files) {
    if (chip_of(other) != chip_of(file)) continue;
    consider(other);
    std::ranges::for_each(other.siblings, consider);
  }
  if (rival == nullptr) {
    first->siblings.push_back(file);
  } else if (kb::MappedFile(file.path).bytes() != kb::MappedFile(rival->path).bytes()) {
    throw kb::Error(fmt::format("the kernel {} is in both {} and {}: narrow the glob {}",
                                kb::quote(kernel.symbol), rival->path, file.path, kb::quote(glob)));
  }
}

PrebuiltKernel PrebuiltFiles::find(const std::string& glob, const std::string& arch,
                                   const std::string& symbol) {
  const Scan& found = scan(glob);
  auto holders = found.by_symbol.find(symbol);
  if (holders == found.by_symbol.end() && !symbol.starts_with("_Z")) {
    if (!found.by_name) {
      const auto keys = std::views::keys(found.by_symbol);
      std::vector<std::string> symbols(keys.begin(), keys.end());
      std::ranges::sort(symbols);
      found.by_name.emplace(std::move(symbols));
    }
    if (found.by_name->has(symbol))
      holders = found.by_symbol.find(found.by_name->choose({.kernel = symbol}));
  }
  if (holders == found.by_symbol.end()) {
    throw kb::Error(fmt::format("the kernel {} is in none of the {} objects that match {}",
                                kb::quote(symbol), found.files.size(), kb::quote(glob)));
  }
  PrebuiltKernel kernel = {.symbol = holders->first};
  for (const size_t position : holders->second) {
    const PrebuiltFile& file = found.files[position];
    if (kb::suitability(file.target, {arch})) add_holder(kernel, file, arch, glob);
  }
  if (kernel.files.empty()) {
    const PrebuiltFile& file = found.files[holders->second.front()];
    throw kb::Error(fmt::format("the kernel {} is in {}, but that is for {} and not for {}",
                                kb::quote(symbol), file.path, file.target.str(), arch));
  }
  return kernel;
}

}  // namespace aot
