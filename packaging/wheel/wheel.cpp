#include "packaging/wheel/wheel.h"

#include <set>

#include <fmt/core.h>
#include <kbundle/kbundle.h>
#include <re2/re2.h>

#include "bundler/edit/prune.h"
#include "bundler/input/reader.h"
#include "bundler/write/writer.h"
#include "packaging/wheel/wheel_writer.h"
#include "support/error.h"
#include "support/host/files.h"
#include "support/host/regex.h"
#include "support/text.h"

namespace packaging {
namespace {

constexpr size_t longest_name = 100;  // and version, so that a wheel's file name fits

bool matches(std::string_view text, const std::string& pattern) {
  return text.size() <= longest_name && RE2::FullMatch(kb::piece(text), pattern);
}

// What sets one wheel of a release apart from the others.
struct Distribution {
  std::string name;
  std::string summary;
  std::string extra_metadata;
  std::map<std::string, kb::Bytes> data;  // by the suffix that follows the release's name
  bool needs_newer_loader = false;        // than that of 0.1.0
};

// The share of a bundle that goes into one arch's wheel.
struct Part {
  bundler::Selection selection;
  bundler::Contents contents;
};
using Parts = std::map<std::string, Part>;  // by arch

// Before version 2.3, an extra such as sm-90 was not a valid name. Licences came with 2.4.
std::string metadata(const Distribution& wheel, const Release& release) {
  return fmt::format(
      "Metadata-Version: {5}\nName: {0}\nVersion: {1}\nSummary: {2}\n"
      "Description-Content-Type: text/markdown\n{3}\n"
      "{2}. With the `kbundle` package installed, `kbundle.open(\"{4}\")` opens them.\n",
      wheel.name, release.version, wheel.summary,
      release.publishing.fields(wheel.needs_newer_loader) + wheel.extra_metadata, release.name,
      release.publishing.has_license() ? "2.4" : "2.3");
}

Wheel write_wheel(const Distribution& wheel, const Release& release) {
  const std::string package = kb::replaced(wheel.name, "-", "_");
  const std::string stem = package + "-" + release.version;
  Wheel written = {release.folder / (stem + "-py3-none-any.whl")};
  written.file = std::make_unique<kb::AtomicFile>(written.path);

  const std::string info = stem + ".dist-info/";
  WheelWriter zip(*written.file, info);
  zip.add(package + "/__init__.py",
          fmt::format("\"\"\"{}.\"\"\"\n\n__version__ = \"{}\"\n", wheel.summary, release.version));
  for (const auto& [suffix, contents] : wheel.data) {
    zip.add(fmt::format("{}/{}{}", package, release.name, suffix), contents);
  }
  for (const auto& [name, contents] : release.publishing.license_files())
    zip.add(fmt::format("{}licenses/{}", info, name), contents);
  zip.add(info + "METADATA", metadata(wheel, release));
  zip.add(info + "WHEEL", fmt::format("Wheel-Version: 1.0\nGenerator: aiter-aot {}\n"
                                      "Root-Is-Purelib: true\nTag: py3-none-any\n",
                                      kb_version()));
  zip.add(info + "entry_points.txt",
          fmt::format("[kbundle.bundles]\n{} = {}\n", release.name, package));
  zip.finish();
  return written;
}

// Each arch that has tables or code, with the targets to prune to for it. sm_90a goes with sm_90:
// they are for one GPU, which chooses between them as it does in the whole bundle.
std::map<std::string, bundler::Selection> arches_of(const kb::BundleFile& file) {
  std::map<std::string, bundler::Selection> arches;
  const auto gpus_of = [&](std::string_view arch) -> std::set<kb::Gpu>& {
    return arches[std::string(kb::plain_arch(arch))].gpus;
  };
  for (const kb::Target& target : file.targets()) {
    gpus_of(target.arch).insert({{target.arch}, target.cu_count});
  }
  for (const kb::TargetId& id : file.objects().target_ids()) {
    std::set<kb::Gpu>& gpus = gpus_of(id.arch);
    const auto is_tuned = [&](const kb::Gpu& gpu) {
      return gpu.cu_count != 0 && bundler::runs_on(id, gpu);
    };
    if (std::ranges::none_of(gpus, is_tuned)) gpus.insert(kb::Gpu{{id.arch}});
  }
  if (arches.empty()) throw kb::Error(file.path(), "the bundle is empty");
  for (const auto& [arch, selection] : arches) {
    if (kb::find_arch(arch) != nullptr) continue;
    throw kb::Error(file.path(), "the bundle has an unknown arch, " + kb::quote(arch));
  }
  return arches;
}

Wheel write_wheel_of(kb::Bytes bundle, Distribution wheel, const Release& release) {
  wheel.data[".kbundle"] = bundle;
  const kb::BundleFile file(wheel.name, bundle);
  wheel.needs_newer_loader = file.members() != nullptr || file.version() > 1;
  Wheel written = write_wheel(wheel, release);
  std::set<uint64_t> counted;
  file.for_each_file([&](const kb::ObjectEntry& object) {
    if (!counted.insert(object.frame).second) return;
    written.shares[object.target.arch] += file.frames().entry(object.frame).stored.size();
  });
  return written;
}

// The arches of the wheels that a GPU needs. Its own wheel has all the cubins that it can use, but
// not the tables of its generic arch.
std::vector<std::string> wheels_for(const std::string& gpu, const Parts& parts) {
  const bool has_own = parts.contains(gpu);
  std::vector<std::string> arches;
  for (const auto& [arch, part] : parts) {
    const bool serves = std::ranges::any_of(part.selection.gpus, [&](const kb::Gpu& built_for) {
      return bundler::runs_on(built_for.id, {{gpu}});
    });
    if (arch == gpu || (serves && (!has_own || kb::is_generic(arch)))) arches.push_back(arch);
  }
  return arches;
}

// pip only warns of an unknown extra, so there is one for every GPU that some wheel serves.
Distribution front_of(const Parts& parts, const Release& release) {
  std::set<std::string> gpus;
  for (const kb::Arch& arch : kb::known_arches()) gpus.emplace(kb::plain_arch(arch.name));
  Distribution front = {
      release.name,
      "GPU kernels, with an extra for each of " + kb::join(parts, ", ", &Parts::value_type::first),
      "Provides-Extra: all\n"};
  const auto require = [&](const std::string& arch, const std::string& extra) {
    front.extra_metadata += fmt::format("Requires-Dist: {}-{}=={}; extra == \"{}\"\n", release.name,
                                        normal_name(arch), release.version, extra);
  };
  for (const std::string& gpu : gpus) {
    const std::vector<std::string> arches = wheels_for(gpu, parts);
    if (arches.empty()) continue;
    front.extra_metadata += "Provides-Extra: " + normal_name(gpu) + "\n";
    for (const std::string& arch : arches) require(arch, normal_name(gpu));
    if (parts.contains(gpu)) require(gpu, "all");
  }
  return front;
}

}  // namespace

std::string normal_name(std::string_view name) {
  if (!matches(name, "[A-Za-z]([A-Za-z0-9._-]*[A-Za-z0-9])?")) {
    throw kb::Error(fmt::format(
        "{} is not a wheel's name: use at most {} letters, digits, '-', '_' and '.', with a letter "
        "first and a letter or digit last",
        kb::quote(name), longest_name));
  }
  std::vector<std::string_view> words = kb::split(name, "-_.");
  std::erase(words, "");
  return kb::to_lower(kb::join(words, "-"));
}

void check_version(std::string_view version) {
  const std::string pattern = fmt::format(
      R"(([1-9][0-9]*!)?{0}(\.{0})*((a|b|rc){0})?(\.post{0})?(\.dev{0})?(\+{1}(\.{1})*)?)",
      "(0|[1-9][0-9]*)", "(0|[1-9][0-9]*|[0-9]*[a-z][a-z0-9]*)");
  if (matches(version, pattern)) return;
  throw kb::Error(kb::quote(version) +
                  " is not a version in its normal form, such as 1.2.0, 1.2.0rc1, 1.2.0.dev3 or "
                  "1.2.0+rocm7.1");
}

std::vector<Wheel> write_one_wheel(const std::string& bundle, const Release& release) {
  const kb::MappedFile mapping(bundle);
  const kb::BundleFile file(bundle, mapping.bytes());
  kb::verify(file);
  const std::string arches =
      kb::join(arches_of(file), ", ", [](const auto& arch) { return arch.first; });
  std::vector<Wheel> wheels;
  wheels.push_back(
      write_wheel_of(mapping.bytes(), {release.name, "GPU kernels for " + arches}, release));
  return wheels;
}

std::vector<Wheel> write_split_wheels(const std::string& bundle, const Release& release,
                                      unsigned threads) {
  const kb::BundleFile file(bundle);
  kb::verify(file);
  const bundler::Contents whole = bundler::read_contents(bundle);
  Parts parts;
  std::string arch_list;
  for (const auto& [arch, selection] : arches_of(file)) {
    bundler::Contents part = whole;
    bundler::prune(part, selection, bundle);
    // Generic code that rows refer to has gone into the wheels of those rows.
    if (part.objects.empty() && part.targets.empty()) continue;
    parts[arch] = {selection, std::move(part)};
    arch_list += arch + "\n";
  }

  Distribution front = front_of(parts, release);
  front.data[".arches"] = arch_list;
  std::vector<Wheel> wheels;
  wheels.push_back(write_wheel(front, release));
  for (const auto& [arch, part] : parts) {
    const std::string name = release.name + "-" + normal_name(arch);
    wheels.push_back(write_wheel_of(bundler::bundle_bytes(part.contents, threads),
                                    {name, "GPU kernels for " + arch, "", front.data}, release));
  }
  return wheels;
}

}  // namespace packaging
