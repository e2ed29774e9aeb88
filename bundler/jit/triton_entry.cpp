#include <fmt/core.h>
#include <llvm/Support/FormatVariadic.h>
#include <llvm/Support/JSON.h>

#include "bundler/jit/entry.h"
#include "loader/format/model/limits.h"
#include "support/host/files.h"

namespace bundler {
namespace {

constexpr uint64_t max_metadata_size = 1 << 20;
constexpr std::ptrdiff_t max_brackets = 2000;  // the parser recurses

// Without what is in the entry's name already, or in the builder's paths.
std::string launch_metadata(const std::filesystem::path& path) {
  const std::string text = read_entry_file(path, max_metadata_size);
  if (std::ranges::count(text, '[') + std::ranges::count(text, '{') > max_brackets)
    throw kb::Error(path, fmt::format("it has more than {} lists and objects", max_brackets));
  llvm::Expected<llvm::json::Value> json = llvm::json::parse(text);
  if (!json) throw kb::Error(path, "this is not JSON: " + llvm::toString(json.takeError()));
  llvm::json::Object* const fields = json->getAsObject();
  if (fields == nullptr || !fields->getString("name") || fields->getObject("target") == nullptr)
    throw kb::Error(path, "this is not the metadata of a Triton kernel");
  fields->erase("hash");
  if (fields->getArray("extern_libs") != nullptr) (*fields)["extern_libs"] = llvm::json::Array();
  return llvm::formatv("{0}", *json);
}

}  // namespace

std::vector<Object> read_triton_kernel(const InputFile& group) {
  // The group's own paths are absolute, and wrong once the cache has moved.
  const std::string stem = group.path.stem().string().substr(std::string_view("__grp__").size());
  const std::string path = group.path.parent_path() / stem;
  const std::string name = kb::path_from(kb::folder_of(group.name), stem);
  for (const char* suffix : {".hsaco", ".cubin"}) {
    if (!kb::is_file(path + suffix)) continue;
    const Object code = jit_object(
        name + suffix, read_entry_file(path + suffix, kb::max_object_size), path + suffix);
    return {code, jit_member(name + ".json", launch_metadata(path + ".json"), code.target)};
  }
  throw kb::Error(group.path, "this entry of Triton's cache has no .hsaco or .cubin");
}

}  // namespace bundler
