#include "bundler/edit/extract.h"

#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "bundler/input/offload_bundle.h"
#include "bundler/model/contents.h"
#include "support/error.h"
#include "support/host/atomic_file.h"
#include "support/host/parallel.h"

namespace bundler {
namespace {

namespace fs = std::filesystem;

// The objects of each file, by its path below the folder.
using Outputs = std::map<std::string, std::vector<kb::ObjectEntry>>;

// In an offload bundle, a feature is set by all the entries of an arch or by none.
void check_composition(const kb::BundleFile& file, const kb::ObjectEntry& earlier,
                       const kb::ObjectEntry& object) {
  const auto kind = [](const kb::TargetId& id) {
    return std::pair(id.sramecc == kb::Feature::any, id.xnack == kb::Feature::any);
  };
  if (earlier.target.arch != object.target.arch || kind(earlier.target) == kind(object.target)) {
    return;
  }
  throw kb::Error(file.path(),
                  fmt::format("an offload bundle cannot hold {} for both {} and {}; extract them "
                              "as code objects",
                              kb::quote(object.name), earlier.target.str(), object.target.str()));
}

Outputs plan_outputs(const kb::BundleFile& file, const Selection& selection, ExtractFormat format) {
  Outputs outputs;
  file.for_each_file([&](const kb::ObjectEntry& object) {
    if (!selection.admits(object.target)) return;
    if (object.is_member && format == ExtractFormat::offload_bundle) return;
    std::string path = object.name;
    check_object_name(path, file.path());
    if (format == ExtractFormat::code_object) {
      std::string arch = object.target.str();
      std::ranges::replace(arch, ':', '_');
      check_object_name(arch, file.path());
      path.insert(0, arch + "/");
    } else if (kb::is_cuda(object.target.arch)) {
      throw kb::Error(file.path(),
                      fmt::format("{} is a cubin, and HIP's offload bundles hold AMD code only",
                                  kb::quote(object.name)));
    }
    if (!outputs[path].empty()) check_composition(file, outputs[path].back(), object);
    outputs[path].push_back(object);
  });
  return outputs;
}

void check_paths(const kb::BundleFile& file, const Outputs& outputs, const fs::path& folder) {
  std::set<fs::path> parents;
  std::error_code ignored;
  for (const auto& [path, objects] : outputs) {
    if (fs::equivalent(folder / path, file.path(), ignored)) {
      throw kb::Error(file.path(), "one of the objects would replace the bundle itself");
    }
    for (fs::path parent = fs::path(path).parent_path();
         !parent.empty() && parents.insert(parent).second; parent = parent.parent_path()) {
      if (outputs.contains(parent)) {
        throw kb::Error(file.path(), fmt::format("{} would have to be both a file and a folder",
                                                 kb::quote(parent.string())));
      }
      if (fs::is_symlink(folder / parent, ignored)) {
        throw kb::Error(folder / parent, "will not write through a symbolic link");
      }
    }
  }
}

void write_as_bundle(const kb::FrameReader& frames, std::span<const kb::ObjectEntry> objects,
                     kb::AtomicFile& out) {
  std::vector<OffloadEntry> entries;
  for (const kb::ObjectEntry& object : objects) {
    entries.push_back({.id = "hipv4-amdgcn-amd-amdhsa--" + object.target.str(),
                       .size = frames.entry(object.frame).size});
  }
  write_offload_bundle(entries, [&](size_t i) { return frames.read(objects[i].frame); }, out);
}

}  // namespace

Extracted extract_objects(const kb::BundleFile& file, const Selection& selection,
                          ExtractFormat format, const fs::path& folder, unsigned threads) {
  const Outputs outputs = plan_outputs(file, selection, format);
  check_paths(file, outputs, folder);

  // In the order of the frames, each base is still in the cache when it is needed.
  Extracted extracted = {.files = outputs.size()};
  std::vector<const Outputs::value_type*> order;
  for (const auto& output : outputs) {
    order.push_back(&output);
    extracted.objects += std::ranges::count(output.second, false, &kb::ObjectEntry::is_member);
  }
  std::ranges::sort(order, {}, [](const auto* output) { return output->second[0].frame; });

  kb::parallel_for(order.size(), threads, [&](size_t i) {
    const auto& [path, objects] = *order[i];
    kb::AtomicFile out(folder / path);
    if (format == ExtractFormat::offload_bundle) {
      write_as_bundle(file.frames(), objects, out);
    } else {
      out.append(file.frames().read(objects[0].frame));
    }
    out.commit(kb::AtomicFile::Durability::unsynced);
  });
  return extracted;
}

}  // namespace bundler
