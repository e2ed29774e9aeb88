#include <memory>

#include <fmt/core.h>

#include "aot/cli/commands/commands.h"
#include "aot/plan/targets.h"
#include "aot/report/rows_csv.h"
#include "bundler/model/contents.h"
#include "loader/lookup/bundle.h"
#include "support/host/amounts.h"
#include "support/host/atomic_file.h"
#include "support/host/files.h"
#include "support/host/output_guard.h"
#include "support/text.h"

namespace aot {
namespace {

struct ExportFlags {
  std::string path;
  std::string target = "native";
  std::string folder;
};

Exit run_export(const ExportFlags& flags, kb::Diagnostics& diagnostics) {
  if (flags.folder.empty()) throw kb::UsageError("--output", "the folder's name is empty");
  const kb::Gpu gpu = parse_one_gpu(flags.target, diagnostics);
  kb::Bundle bundle(std::vector<std::string>{flags.path});
  std::map<std::string, std::string> tables;
  size_t rows = 0;
  for (const std::string& name : bundle.path().op_names()) {
    if (kb::mentions(name, "/"))
      throw kb::Error(flags.path, kb::quote(name) + " cannot name an op");
    bundler::check_object_name(name, flags.path);
    const std::string path = fmt::format("{}/{}.csv", flags.folder, name);
    const kb::Op& op = bundle.prepare(name, gpu, 0);
    tables[path] = rows_as_csv(op, gpu.target(), diagnostics);
    // One with the same header is taken for an earlier export, and any other for a source.
    const std::string header = tables[path].substr(0, tables[path].find('\n') + 1);
    kb::guard_outputs({{path, "table", kb::first_bytes(path, header.size()) == header}},
                      {flags.path});
    rows += op.rows().size();
  }
  if (tables.empty()) throw kb::Error(flags.path, "the bundle has no tables");
  if (rows == 0) {
    diagnostics.warning(
        flags.path, fmt::format("no row serves {}; the bundle was built for {}", gpu.target().str(),
                                kb::join(bundle.path().target_names(), ", ", kb::printable)));
  }
  for (const auto& [path, csv] : tables) kb::write_file(path, csv);
  fmt::print("{}: {} for {} in {}\n", kb::printable(flags.folder), kb::counted(rows, "row"),
             gpu.target().str(), kb::counted(tables.size(), "table"));
  return Exit::done;
}

}  // namespace

Command export_command() {
  const auto flags = std::make_shared<ExportFlags>();
  return {
      .name = "export",
      .summary = "Write the rows that serve one target, as a CSV file for each op",
      .examples = {"export aiter.kbundle --target gfx942:304 -o tables"},
      .options = {{.names = "FILE", .value = &flags->path, .help = "The bundle", .required = true},
                  {"--target", &flags->target, "Such as gfx942:304; by default the active GPU",
                   "T"},
                  {"-o,--output", &flags->folder, "The folder to write into", "DIR", true}},
      .run = [flags](kb::Diagnostics& diagnostics) { return run_export(*flags, diagnostics); },
  };
}

}  // namespace aot
