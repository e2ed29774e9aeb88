#include "bundler/input/inputs.h"

#include <algorithm>
#include <memory>

#include <fmt/core.h>

#include "support/host/parallel.h"
#include "support/text.h"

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

void warn_of_link(const fs::path& path, std::vector<kb::Error>& warnings) {
  std::error_code error;
  if (!fs::is_symlink(path, error)) return;
  const fs::file_status status = fs::status(path, error);
  if (error) {
    warnings.emplace_back(path, "cannot follow this link: " + error.message());
  } else if (fs::is_directory(status)) {
    warnings.emplace_back(path,
                          "a link to a folder is not followed; name it to pack what it holds");
  }
}

// Diagnostics shows only so many warnings, and every file must still be named.
void report(const std::vector<kb::Error>& warnings, kb::Diagnostics& diagnostics) {
  constexpr size_t most_explained = kb::Diagnostics::most_shown - 10;
  std::vector<std::string_view> others;
  for (size_t count = 0; const kb::Error& warning : warnings) {
    if (++count <= most_explained) {
      diagnostics.report(kb::Severity::warning, warning);
    } else if (others.empty() || others.back() != warning.place()) {
      others.push_back(warning.place());
    }
  }
  if (others.empty()) return;
  diagnostics.warning("", "more is left out of " + kb::join(others, ", ", kb::printable));
}

}  // namespace

std::vector<InputFile> list_inputs(const std::vector<std::string>& inputs) {
  std::vector<InputFile> files;
  for (const fs::path input : inputs) {
    if (std::error_code ignored; fs::is_directory(input, ignored)) {
      list_folder(input, "", files);
    } else {
      files.push_back({input, input.filename(), true});
    }
  }
  return files;
}

FoundObjects find_objects(const std::vector<InputFile>& files, const Selection& selection,
                          unsigned threads, kb::Diagnostics& diagnostics) {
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
  std::vector<kb::Error> warnings;
  std::map<std::pair<std::string, kb::TargetId>, std::pair<kb::Digest, const fs::path*>> seen;
  for (size_t i = 0; i < files.size(); ++i) {
    const fs::path& path = files[i].path;
    ScannedFile& scan = scans[i];
    warnings.insert(warnings.end(), scan.warnings.begin(), scan.warnings.end());
    if (scan.holds_code) {
      found.files.push_back(path);
    } else if (scan.warnings.empty()) {
      ++found.other_files;
      warn_of_link(path, warnings);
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
  report(warnings, diagnostics);
  return found;
}

}  // namespace bundler
