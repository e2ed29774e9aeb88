#include "slim/package/inputs.h"

#include <algorithm>
#include <set>

#include "slim/package/tree.h"
#include "slim/package/wheel.h"
#include "support/host/usage_error.h"
#include "support/text.h"

namespace slim {
namespace {

namespace fs = std::filesystem;

void check_readable(const std::string& path) { const kb::MappedFile file(path); }

void check_inputs(const std::vector<std::string>& inputs, const fs::path& output) {
  if (fs::exists(output) && !fs::is_directory(output)) {
    throw kb::UsageError(output, "the output is a file; name a folder");
  }
  std::set<fs::path> names = {runtime_folder};
  for (const std::string& input : inputs) {
    if (!fs::is_directory(input)) check_readable(input);
    if (!names.insert(name_of(input)).second || name_of(input).empty()) {
      throw kb::UsageError(input, "its name is taken in the output folder; slim it apart");
    }
    guard_inputs(output / name_of(input), inputs);
  }
  guard_inputs(output / runtime_folder, inputs);
}

}  // namespace

std::vector<InputReport> slim_inputs(const std::vector<std::string>& inputs, const fs::path& output,
                                     const Settings& settings) try {
  check_inputs(inputs, output);
  const auto is_wheel = [](const std::string& input) {
    return kb::to_lower(input).ends_with(".whl") && !fs::is_directory(input);
  };
  std::vector<std::string> loose;
  std::ranges::copy_if(inputs, std::back_inserter(loose), [&](const std::string& input) {
    return !fs::is_directory(input) && !is_wheel(input);
  });
  std::vector<InputReport> reports;
  if (!loose.empty()) reports.push_back(slim_loose_files(loose, output, settings));
  for (const std::string& input : inputs) {
    if (fs::is_directory(input)) reports.push_back(slim_folder(input, output, settings, inputs));
    if (is_wheel(input)) reports.push_back(slim_wheel(input, output, settings, inputs));
  }
  return reports;
} catch (const fs::filesystem_error& error) {
  throw kb::Error(kb::Error::io_failure, error.path1(), error.code().message());
}

}  // namespace slim
