#include "slim/code/container.h"

#include <fmt/core.h>

#include "slim/elf/elf_file.h"

namespace slim {

Containers read_padded(kb::Bytes section,
                       const std::function<std::unique_ptr<Container>(kb::Bytes)>& read) {
  Containers containers;
  for (size_t start = 0; (start = section.find_first_not_of('\0', start)) != section.npos;) {
    try {
      start += containers.emplace_back(read(section.substr(start)))->stored.size();
    } catch (const Unsupported&) {
      throw;
    } catch (const kb::Error& error) {
      if (error.status() != kb::Error::bad_input) throw;
      throw kb::Error(fmt::format("at byte {} of its GPU code: {}", start, error.what()));
    }
  }
  return containers;
}

}  // namespace slim
