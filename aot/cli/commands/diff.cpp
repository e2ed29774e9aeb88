#include "bundler/edit/diff.h"

#include <memory>

#include <fmt/core.h>

#include "aot/cli/commands/commands.h"
#include "aot/report/output.h"
#include "bundler/input/reader.h"
#include "support/host/amounts.h"
#include "support/text.h"

namespace aot {
namespace {

using bundler::Change;

struct DiffFlags {
  std::string before;
  std::string after;
  bool exit_code = false;
  bool json = false;
};

const char* what_happened(const Change& change) {
  return !change.before ? "added" : !change.after ? "removed" : "changed";
}

void print_changes(const std::vector<Change>& changes) {
  std::map<std::pair<std::string, std::string>, uint64_t> counts;
  for (const Change& change : changes) {
    ++counts[{change.kind, what_happened(change)}];
    std::string subject = change.kind;
    for (const std::string* part : {&change.target, &change.owner, &change.name}) {
      if (!part->empty()) subject += " " + *part;
    }
    for (const auto& [sign, side] : {std::pair('-', &change.before), {'+', &change.after}}) {
      if (!*side) continue;
      fmt::print("{} {}\n", sign, kb::printable(subject + ((*side)->empty() ? "" : ": " + **side)));
    }
  }
  const std::string totals = kb::join(counts, ", ", [](const auto& entry) {
    return kb::counted(entry.second, entry.first.first) + " " + entry.first.second;
  });
  fmt::print("{}\n", changes.empty() ? "no differences" : totals);
}

void write_change(Json& json, const Change& change) {
  const auto write_text = [&](const char* key, const std::optional<std::string>& text) {
    json.attribute(key, text ? llvm::json::Value(json_text(*text)) : nullptr);
  };
  json.attribute("change", what_happened(change));
  json.attribute("kind", change.kind);
  if (!change.target.empty()) write_text("target", change.target);
  if (!change.owner.empty()) write_text(change.kind == "kernel" ? "object" : "op", change.owner);
  if (!change.name.empty()) write_text("name", change.name);
  write_text("before", change.before);
  write_text("after", change.after);
  for (const auto& [key, side] : {std::pair("resources_before", &change.kernel_before),
                                  {"resources_after", &change.kernel_after}}) {
    if (!*side) continue;
    json.attributeObject(key, [&, &kernel = **side] {
      for (const auto& resource : bundler::kernel_resources)
        json.attribute(resource.name, kernel.*resource.field);
    });
  }
}

Exit run_diff(const DiffFlags& flags) {
  const bundler::Contents before = bundler::read_contents(flags.before);
  const std::vector<Change> changes = bundler::diff(before, bundler::read_contents(flags.after));
  if (flags.json) {
    print_json([&](Json& json) {
      json.object([&] {
        json_objects(json, "changes", changes,
                     [&](const auto& change) { write_change(json, change); });
      });
    });
  } else {
    print_changes(changes);
  }
  return flags.exit_code && !changes.empty() ? Exit::failed : Exit::done;
}

}  // namespace

Command diff_command() {
  const auto flags = std::make_shared<DiffFlags>();
  return {
      .name = "diff",
      .summary = "Say which rows and kernels differ between two bundles",
      .examples = {"diff released.kbundle new.kbundle"},
      .options = {{.names = "OLD", .value = &flags->before, .help = "A bundle", .required = true},
                  {.names = "NEW", .value = &flags->after, .help = "Another", .required = true},
                  {"--exit-code", &flags->exit_code, "Exit with 1 if they differ"},
                  json_option(flags->json)},
      .run = [flags](kb::Diagnostics&) { return run_diff(*flags); },
  };
}

}  // namespace aot
