#include "packaging/wheel/wheel.h"

#include <set>

#include <fmt/core.h>
#include <kbundle/kbundle.h>
#include <llvm/Support/Base64.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/FileUtilities.h>
#include <llvm/Support/SHA256.h>
#include <re2/re2.h>

#include "bundler/edit/prune.h"
#include "bundler/input/reader.h"
#include "bundler/write/writer.h"
#include "packaging/wheel/zip_writer.h"
#include "support/error.h"
#include "support/text.h"

namespace packaging {
namespace {

constexpr size_t longest_name = 100;  // and version, so that a wheel's file name fits

bool matches(std::string_view text, const std::string& pattern) {
  return text.size() <= longest_name && RE2::FullMatch(text, pattern);
}

std::string replaced(std::string text, char from, char to) {
  std::ranges::replace(text, from, to);
  return text;
}

// What sets one wheel of a release apart from the others.
struct Distribution {
  std::string name;
  std::string summary;
  std::string extra_metadata;
  std::map<std::string, kb::Bytes> data;  // by the suffix that follows the release's name
};

std::string record_line(const std::string& path, kb::Bytes contents) {
  const auto* const bytes = reinterpret_cast<const uint8_t*>(contents.data());
  std::string digest = llvm::encodeBase64(llvm::SHA256::hash({bytes, contents.size()}));
  std::erase(digest, '=');
  return fmt::format("{},sha256={},{}\n", path, replaced(replaced(digest, '+', '-'), '/', '_'),
                     contents.size());
}

// Before version 2.3, an extra such as sm-90 was not a valid name.
std::string metadata(const Distribution& wheel, const Release& release) {
  return fmt::format(
      "Metadata-Version: 2.3\nName: {0}\nVersion: {1}\nSummary: {2}\n"
      "Description-Content-Type: text/markdown\n{3}\n"
      "{2}. With the `kbundle` package installed, `kbundle.open(\"{4}\")` opens them.\n",
      wheel.name, release.version, wheel.summary, wheel.extra_metadata, release.name);
}

Wheel write_wheel(const Distribution& wheel, const Release& release) {
  const std::string package = replaced(wheel.name, '-', '_');
  const std::string stem = package + "-" + release.version;
  Wheel written = {release.folder / (stem + "-py3-none-any.whl")};
  written.file = std::make_unique<kb::AtomicFile>(written.path);

  ZipWriter zip(*written.file);
  std::string record;
  const auto add = [&](const std::string& path, kb::Bytes contents) {
    zip.add(path, contents);
    record += record_line(path, contents);
  };
  add(package + "/__init__.py",
      fmt::format("\"\"\"{}.\"\"\"\n\n__version__ = \"{}\"\n", wheel.summary, release.version));
  for (const auto& [suffix, contents] : wheel.data) {
    add(fmt::format("{}/{}{}", package, release.name, suffix), contents);
  }
  const std::string info = stem + ".dist-info/";
  add(info + "METADATA", metadata(wheel, release));
  add(info + "WHEEL", fmt::format("Wheel-Version: 1.0\nGenerator: aiter-aot {}\n"
                                  "Root-Is-Purelib: true\nTag: py3-none-any\n",
                                  kb_version()));
  add(info + "entry_points.txt",
      fmt::format("[kbundle.bundles]\n{} = {}\n", release.name, package));
  zip.add(info + "RECORD", record + info + "RECORD,,\n");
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
  Wheel written = write_wheel(wheel, release);
  const kb::BundleFile file(written.path, bundle);
  std::set<uint64_t> counted;
  file.objects().for_each([&](const kb::ObjectEntry& object) {
    if (!counted.insert(object.frame).second) return;
    written.shares[object.target.arch] += file.frames().entry(object.frame).stored.size();
  });
  return written;
}

std::unique_ptr<kb::MappedFile> pack(const bundler::Contents& contents, unsigned threads) {
  llvm::SmallString<128> path;
  if (const std::error_code error = llvm::sys::fs::createTemporaryFile("part", "kbundle", path)) {
    throw kb::Error(KB_IO_ERROR, "cannot make a temporary file: " + error.message());
  }
  const llvm::FileRemover remover(path);
  kb::AtomicFile file(path.c_str());
  bundler::write_bundle(contents, threads, file);
  file.commit(kb::AtomicFile::Durability::unsynced);
  return std::make_unique<kb::MappedFile>(path.c_str());
}

Distribution front_of(const std::vector<std::string>& arches, const Release& release) {
  Distribution front = {release.name,
                        "GPU kernels, with an extra for each of " + kb::join(arches, ", ")};
  front.extra_metadata = "Provides-Extra: all\n";
  for (const std::string& arch : arches) {
    const std::string extra = normal_name(arch);
    front.extra_metadata += fmt::format(
        "Provides-Extra: {0}\nRequires-Dist: {1}-{0}=={2}; extra == \"{0}\"\n"
        "Requires-Dist: {1}-{0}=={2}; extra == \"all\"\n",
        extra, release.name, release.version);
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
  std::map<std::string, std::unique_ptr<kb::MappedFile>> parts;
  std::vector<std::string> arches;
  for (const auto& [arch, selection] : arches_of(file)) {
    bundler::Contents part = whole;
    bundler::prune(part, selection, bundle);
    // Generic code that rows refer to has gone into the wheels of those rows.
    if (part.objects.empty() && part.targets.empty()) continue;
    parts[arch] = pack(part, threads);
    arches.push_back(arch);
  }

  const std::string arch_list = kb::join(arches, "\n") + "\n";
  Distribution front = front_of(arches, release);
  front.data[".arches"] = arch_list;
  std::vector<Wheel> wheels;
  wheels.push_back(write_wheel(front, release));
  for (const auto& [arch, part] : parts) {
    const std::string name = release.name + "-" + normal_name(arch);
    wheels.push_back(
        write_wheel_of(part->bytes(), {name, "GPU kernels for " + arch, "", front.data}, release));
  }
  return wheels;
}

}  // namespace packaging
