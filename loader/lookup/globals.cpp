#include "loader/lookup/globals.h"

#include "loader/gpu/cubin.h"
#include "loader/gpu/mangling.h"
#include "loader/gpu/variables.h"
#include "support/locks.h"
#include "support/text.h"

namespace kb {
namespace {

// The runtime is asked only for a symbol that exists, since HIP 7 keeps a failure for the host.
std::optional<Bytes> find_symbol(Bytes image, std::string_view name) {
  std::vector<Bytes> symbols = read_variables(image);
  if (std::ranges::count(symbols, name) != 0) return name;
  std::erase_if(symbols, [&](Bytes symbol) { return source_name(symbol) != name; });
  if (symbols.size() > 1) {
    throw Error("several globals are called " + quote(name) +
                ", so give one's symbol: " + printable(join(symbols, ", ")));
  }
  return symbols.empty() ? std::nullopt : std::optional(symbols.front());
}

std::string explain_absence(const ModuleSet& modules) {
  std::set<std::string> names;
  bool is_amd = false;
  for (const LoadedModule& module : modules) {
    for (const Bytes symbol : read_variables(module.image)) names.insert(source_name(symbol));
    is_amd |= !is_cubin(module.image);
  }
  return std::string(is_amd ? " (HIP cannot reach one that is static or const)" : "") +
         "; it has " + (names.empty() ? "none" : printable(join(names, ", ")));
}

char* checked_address(const Global& global, size_t offset, size_t size) {
  if (offset > global.memory.size || size > global.memory.size - offset) {
    throw Error("cannot copy " + std::to_string(size) + " bytes at offset " +
                std::to_string(offset) + " of " + quote(global.name) + ", which has " +
                std::to_string(global.memory.size));
  }
  return static_cast<char*>(global.memory.address) + offset;
}

// A graph would keep the host's address, and use it after the caller has freed it.
void refuse_capture(void* stream) {
  if (!runtime().is_capturing(stream)) return;
  throw Error("a global cannot be copied on a stream that is being captured: do it before");
}

}  // namespace

std::vector<Global> find_globals(const ModuleSet& modules, std::string_view name,
                                 std::string_view owner) {
  std::vector<Global> globals;
  for (const LoadedModule& module : modules) {
    const std::optional<Bytes> symbol = find_symbol(module.image, name);
    if (!symbol) continue;
    const auto lock = lock_modules();
    globals.push_back(
        {std::string(name), runtime().find_global(module.handle, std::string(*symbol))});
  }
  if (!globals.empty()) return globals;
  throw Error(KB_NOT_FOUND,
              quote(owner) + " has no global " + quote(name) + explain_absence(modules));
}

void write_globals(const std::vector<Global>& globals, size_t offset, Bytes data, void* stream) {
  std::vector<char*> addresses;
  addresses.reserve(globals.size());
  for (const Global& global : globals) {
    addresses.push_back(checked_address(global, offset, data.size()));
  }
  if (data.empty()) return;
  refuse_capture(stream);
  for (char* const address : addresses) runtime().copy_to_device(address, data, stream);
}

void read_global(const Global& global, size_t offset, std::span<char> buffer, void* stream) {
  const char* const address = checked_address(global, offset, buffer.size());
  if (buffer.empty()) return;
  refuse_capture(stream);
  runtime().copy_from_device(buffer, address, stream);
}

}  // namespace kb
