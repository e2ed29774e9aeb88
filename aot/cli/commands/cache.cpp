#include <memory>

#include <fmt/core.h>

#include "aot/cache/folder.h"
#include "aot/cache/store.h"
#include "aot/cli/commands/commands.h"
#include "aot/cli/flags/compile_flags.h"
#include "aot/report/output.h"
#include "support/host/amounts.h"

namespace aot {
namespace {

struct CacheFlags {
  CompileFlags compile;
  std::optional<std::string> max_size;
  std::optional<std::string> max_age;
  bool clear = false;
  bool json = false;
};

Exit run_cache(const CacheFlags& flags, kb::Diagnostics& diagnostics) {
  uint64_t max_bytes = flags.clear || flags.max_size == "0" ? 0 : UINT64_MAX;
  if (flags.max_size && max_bytes != 0) max_bytes = kb::parse_size("--max-size", *flags.max_size);
  std::optional<std::chrono::seconds> max_age;
  if (flags.max_age) {
    max_age =
        std::chrono::ceil<std::chrono::seconds>(kb::parse_duration("--max-age", *flags.max_age));
  }
  const std::filesystem::path folder = cache_folder(flags.compile.cache_dir, diagnostics);
  Store store(folder);
  const Store::Usage removed = max_age || max_bytes != UINT64_MAX
                                   ? store.trim(max_bytes, max_age, diagnostics)
                                   : Store::Usage();
  const Store::Usage usage = store.usage();

  if (flags.json) {
    print_json([&](Json& json) {
      json.object([&] {
        json.attribute("path", folder.native());
        json.attribute("objects", usage.objects);
        json.attribute("bytes", usage.bytes);
        json.attribute("removed_objects", removed.objects);
        json.attribute("removed_bytes", removed.bytes);
      });
    });
    return Exit::done;
  }
  if (removed.bytes > 0) {
    fmt::print("removed {}, {}\n", kb::counted(removed.objects, "object"),
               kb::show_bytes(removed.bytes));
  }
  fmt::print("{}: {}, {}\n", folder.native(), kb::counted(usage.objects, "object"),
             kb::show_bytes(usage.bytes));
  return Exit::done;
}

}  // namespace

Command cache_command() {
  const auto flags = std::make_shared<CacheFlags>();
  return {
      .name = "cache",
      .summary = "Show or trim the cache of compiled objects",
      .examples = {"cache", "cache --max-size 2G --max-age 30d", "cache --clear"},
      .options = {cache_dir_flag(flags->compile),
                  {"--max-size", &flags->max_size, "Remove the least recently used, down to this",
                   "SIZE"},
                  {"--max-age", &flags->max_age, "Remove what was not used for this long", "TIME"},
                  {"--clear", &flags->clear, "Remove every object"},
                  json_option(flags->json)},
      .run = [flags](kb::Diagnostics& diagnostics) { return run_cache(*flags, diagnostics); },
  };
}

}  // namespace aot
