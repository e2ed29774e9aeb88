#include "bundler/jit/entry.h"

#include <fmt/core.h>

#include "bundler/input/code_object.h"

namespace bundler {

std::string read_entry_file(const std::filesystem::path& path, uint64_t limit) {
  const kb::MappedFile file(path);
  if (file.bytes().size() <= limit) return std::string(file.bytes());
  throw kb::Error(path, fmt::format("it has {} bytes, and the limit for such a file is {}",
                                    file.bytes().size(), limit));
}

Object jit_object(std::string name, std::string bytes, const std::string& place) {
  check_object_name(name, place);
  const kb::TargetId target = inspect_code_object(bytes, place).target;
  return {std::move(name), target, kb::Blob::in_memory(std::move(bytes)), true};
}

Object jit_member(std::string name, std::string bytes, const kb::TargetId& target) {
  return {std::move(name), target, kb::Blob::in_memory(std::move(bytes)), true, true};
}

}  // namespace bundler
