#include "aot/plan/prebuilt.h"

#include <fcntl.h>

#include <algorithm>
#include <ranges>
#include <variant>

#include <fmt/core.h>
#include <re2/re2.h>

#include "bundler/input/code_object.h"
#include "bundler/input/file_scanner.h"
#include "bundler/input/host_file.h"
#include "bundler/input/offload_bundle.h"
#include "support/descriptor.h"
#include "support/host/files.h"
#include "support/host/parallel.h"
#include "support/host/transcript.h"

namespace aot {
namespace {

// Each object of a file, with its kernels.
using Skimmed = std::vector<std::pair<PrebuiltFile, bundler::CodeObjectInfo>>;

Skimmed skim_library(kb::Bytes bytes, PrebuiltFile file) {
  bundler::Selection known;  // code for any other arch cannot be read, and is never asked for
  for (const kb::Arch& arch : kb::known_arches())
    known.gpus.insert(kb::Gpu{.id = {std::string(arch.name)}});
  bundler::ScannedFile scanned =
      bundler::scan_file({file.path, file.name, true}, bytes, known,
                         std::make_shared<bundler::Spool>(), [](kb::Bytes) {});
  if (scanned.objects.empty() && !scanned.warnings.empty())
    throw kb::Error(scanned.warnings.front());
  Skimmed objects;
  std::shared_ptr<std::vector<bundler::Object>> bundle;
  for (bundler::Object& object : scanned.objects) {
    if (!bundle || object.name != file.name)
      bundle = std::make_shared<std::vector<bundler::Object>>();
    file = {file.path, object.name, object.target, true, {}, bundle};
    objects.emplace_back(file, bundler::skim_code_object(object.data.read(), file.path));
    bundle->push_back(std::move(object));
  }
  return objects;
}

Skimmed skim(kb::Bytes bytes, PrebuiltFile file) {
  if (bundler::is_host_elf(bytes) || bundler::is_archive(bytes)) return skim_library(bytes, file);
  Skimmed objects;
  const auto add = [&](kb::Bytes object, const std::string& id) {
    bundler::CodeObjectInfo info = bundler::skim_code_object(object, id);
    file.target = info.target;
    objects.emplace_back(file, std::move(info));
  };
  try {
    file.is_bundled = bundler::starts_offload_bundle(bytes);
    if (!file.is_bundled) add(bytes, "");
    if (!file.is_bundled) return objects;
    for (const auto& [id, object] : bundler::unbundle(bytes)) add(object, id);
    return objects;
  } catch (const kb::Error& error) {
    throw kb::Error(file.path, error.what());
  }
}

// Reading a small file is quicker than mapping it, and threads do not wait on each other to unmap.
Skimmed skim_file(const PrebuiltFile& file) {
  thread_local std::vector<char> buffer(size_t{256} << 10);
  const kb::Descriptor input(open(file.path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  const bool is_open = input && (!kb::is_noting() || fstat(input.get(), &status) == 0);
  const ssize_t size = is_open ? read(input.get(), buffer.data(), buffer.size()) : -1;
  if (size <= 0 || size == std::ssize(buffer))
    return skim(kb::NotedMapping(file.path).bytes(), file);
  const kb::Bytes bytes(buffer.data(), size);
  kb::note_contents(kb::Question::contents, file.path, status, bytes);
  return skim(bytes, file);
}

// Each source of a library that launches a template's instance has a copy of it, and C++ makes them
// one function. It does not if the template, or one of its arguments, is private to a source.
bool is_one_definition(const std::string& symbol) {
  static const RE2 start("_ZN?");
  static const RE2 scope(R"((\d+))");
  re2::StringPiece rest(symbol);
  if (!RE2::Consume(&rest, start)) return false;
  for (size_t length = 0; RE2::Consume(&rest, scope, &length) && length <= rest.size();)
    rest.remove_prefix(length);
  const std::string_view arguments(rest.data(), rest.size());
  return arguments.starts_with('I') && !kb::mentions(symbol, "_GLOBAL__N_") &&
         !kb::mentions(arguments, "_Z") && !kb::mentions(arguments, "$_");
}

std::string place_of(const PrebuiltFile& file) {
  return file.embedded ? fmt::format("{} ({})", file.path, kb::quote(file.name)) : file.path;
}

bool have_equal_code(const PrebuiltFile& a, const PrebuiltFile& b) {
  if (!a.embedded && !b.embedded)
    return kb::NotedMapping(a.path).bytes() == kb::NotedMapping(b.path).bytes();
  const auto digest = [](const bundler::Object& object) { return object.data.digest; };
  return std::ranges::equal(read_prebuilt(a, "", a.target.arch),
                            read_prebuilt(b, "", a.target.arch), {}, digest, digest);
}

kb::TargetId checked_target(kb::Bytes object, const std::string& path) {
  const bundler::CodeObjectInfo info = bundler::inspect_code_object(object, path);
  bundler::check_loadable(object, info, path);
  return info.target;
}

}  // namespace

uint64_t PrebuiltFile::size() const {
  if (!embedded) return std::filesystem::file_size(path);
  return std::ranges::find(*embedded, target, &bundler::Object::target)->data.size;
}

std::vector<bundler::Object> read_prebuilt(const PrebuiltFile& file, const std::string& name,
                                           const std::string& arch) {
  std::vector<bundler::Object> objects;
  for (const PrebuiltFile& sibling : file.siblings) {
    std::ranges::move(read_prebuilt(sibling, name, arch), std::back_inserter(objects));
  }
  if (file.embedded) {
    for (const bundler::Object& object : *file.embedded) {
      if (!kb::suitability(object.target, {arch})) continue;
      objects.push_back({name, checked_target(object.data.read(), file.path), object.data});
    }
    return objects;
  }
  const kb::NotedMapping mapping(file.path);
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
  const size_t fixed_folders = glob.rfind('/', glob.find_first_of("*?[")) + 1;
  kb::parallel_for(matches.size(), std::max(threads_ / 2, 1U), [&](size_t i) {
    try {
      results[i] = skim_file({project_.path_of(matches[i]), matches[i].substr(fixed_folders)});
      // A build that keeps going must know now, while it can still leave the rows out.
      if (severity_ == kb::Severity::error) return;
      for (const auto& [file, info] : std::get<Skimmed>(results[i]))
        read_prebuilt(file, "", info.target.arch);
    } catch (const kb::Error& error) {
      kb::spoil_transcript();  // the cause may pass, as a full disk does
      results[i] = error;
    }
  });

  for (auto& result : results) {
    if (const auto* error = std::get_if<kb::Error>(&result)) {
      scan.errors.push_back(*error);
      continue;
    }
    for (auto& [file, info] : std::get<Skimmed>(result)) {
      for (bundler::KernelInfo& kernel : info.kernels) {
        scan.by_symbol[std::move(kernel.symbol)].push_back(scan.files.size());
      }
      scan.files.push_back(std::move(file));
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
  if (file.embedded && is_one_definition(kernel.symbol) &&
      kb::is_same_file(file.path, kernel.files.front().path)) {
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
  if (rival == nullptr) return first->siblings.push_back(file);
  if (have_equal_code(file, *rival)) return;
  throw kb::Error(fmt::format(
      "the kernel {} is in both {} and {}: {}", kb::quote(kernel.symbol), place_of(*rival),
      place_of(file),
      file.path == rival->path ? "two of its sources define it, so name one's object file instead"
                               : "narrow the glob " + kb::quote(glob)));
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
