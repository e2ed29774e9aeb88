#include "aot/build/exports.h"

#include <llvm/Support/JSON.h>

#include "support/host/atomic_file.h"
#include "support/host/output_guard.h"

namespace aot {
namespace {

using Json = llvm::json::OStream;

void write_json(const std::filesystem::path& path, llvm::function_ref<void(Json&)> write) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  Json json(stream, 1);
  write(json);
  kb::write_file(kb::output_target(path), text + "\n");
}

int64_t microseconds(Seconds time) {
  return std::chrono::duration_cast<std::chrono::microseconds>(time).count();
}

}  // namespace

void write_trace(const std::filesystem::path& path, std::span<const Progress::Span> spans) {
  write_json(path, [&](Json& json) {
    json.object([&] {
      json.attributeArray("traceEvents", [&] {
        for (const Progress::Span& span : spans) {
          json.object([&] {
            json.attribute("name", span.name);
            json.attribute("cat", span.is_job ? "job" : "shared");
            json.attribute("ph", "X");
            json.attribute("pid", 1);
            json.attribute("tid", span.lane + 1);
            json.attribute("ts", microseconds(span.start));
            json.attribute("dur", microseconds(span.length));
          });
        }
      });
    });
  });
}

void write_compile_commands(const std::filesystem::path& path, const std::string& root,
                            std::span<const Job> jobs, const Toolchains& toolchains) {
  write_json(path, [&](Json& json) {
    json.array([&] {
      for (const Job& job : jobs) {
        const auto* const recipe = std::get_if<SourceRecipe>(&job.recipe);
        if (recipe == nullptr) continue;
        json.object([&] {
          json.attribute("directory", root);
          json.attribute("file", recipe->source);
          json.attributeArray("arguments", [&] {
            for (const std::string& argument : toolchains.command(job)) json.value(argument);
          });
        });
      }
    });
  });
}

}  // namespace aot
