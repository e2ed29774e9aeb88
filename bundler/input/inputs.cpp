#include "bundler/input/inputs.h"

#include <algorithm>
#include <memory>

#include <fmt/core.h>

#include "bundler/input/file_scanner.h"
#include "support/host/parallel.h"

namespace bundler {
namespace {

namespace fs = std::filesystem;

// A link to a folder is listed as a file. Following it could loop, lead far from the input, or give
// each object a second name, as lib64 -> lib would.
void list_folder(const fs::path& folder, const std::string& prefix, std::vector<InputFile>& files) {
  std::error_code error;
  std::vector<fs::directory_entry> entries(fs::directory_iterator(folder, error), {});
  if (error) throw kb::Error(KB_IO_ERROR, folder, "cannot list it: " + error.message());
  std::ranges::sort(entries);
  for (const fs::directory_entry& entry : entries) {
    const std::string name = prefix + entry.path().filename().string();
    if (entry.is_directory(error) && !entry.is_symlink()) {
      list_folder(entry.path(), name + "/", files);
    } else {
      files.push_back({entry.path(), name, has_object_extension(name)});
    }
  }
}

void warn_of_link(const fs::path& path, kb::Diagnostics& diagnostics) {
  std::error_code error;
  if (!fs::is_symlink(path, error)) return;
  const fs::file_status status = fs::status(path, error);
  if (error) {
    diagnostics.warning(path, "cannot follow this link: " + error.message());
  } else if (fs::is_directory(status)) {
    diagnostics.warning(path, "a link to a folder is not followed; name it to pack what it holds");
  }
}

}  // namespace

FoundObjects find_objects(const std::vector<std::string>& inputs, const Selection& selection,
                          unsigned threads, kb::Diagnostics& diagnostics) {
  std::vector<InputFile> files;
  for (const fs::path input : inputs) {
    if (std::error_code ignored; fs::is_directory(input, ignored)) {
      list_folder(input, "", files);
    } else {
      files.push_back({input, input.filename(), true});
    }
  }
  const auto spool = std::make_shared<Spool>();
  std::vector<ScannedFile> scans(files.size());
  kb::parallel_for(files.size(), threads, [&](size_t i) {
    std::error_code ignored;
    if (!files[i].must_hold_code && !fs::is_regular_file(files[i].path, ignored)) return;
    const kb::MappedFile mapping(files[i].path);
    scans[i] = scan_file(files[i], mapping.bytes(), selection, spool,
                         [&](kb::Bytes part) { mapping.release(part); });
  });

  FoundObjects found;
  std::map<std::pair<std::string, kb::TargetId>, std::pair<kb::Digest, const fs::path*>> seen;
  for (size_t i = 0; i < files.size(); ++i) {
    const fs::path& path = files[i].path;
    ScannedFile& scan = scans[i];
    for (const kb::Error& text : scan.warnings) diagnostics.report(kb::Severity::warning, text);
    if (scan.holds_code) {
      found.files.push_back(path);
    } else if (scan.warnings.empty()) {
      ++found.other_files;
      warn_of_link(path, diagnostics);
    }
    for (Object& object : scan.objects) {
      const auto [first, is_new] =
          seen.try_emplace({object.name, object.target}, object.data.digest, &path);
      if (first->second.first != object.data.digest) {
        throw kb::Error(path, fmt::format("{} holds a different object that is also {} for {}",
                                          first->second.second->string(), kb::quote(object.name),
                                          object.target.str()));
      }
      object.is_listed = true;
      if (is_new) found.objects.push_back(std::move(object));
    }
  }
  return found;
}

}  // namespace bundler
