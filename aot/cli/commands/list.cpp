#include <memory>

#include <fmt/core.h>

#include "aot/cli/commands/commands.h"
#include "aot/report/output.h"
#include "aot/triage/replacements.h"
#include "aot/triage/sources.h"
#include "bundler/edit/summary.h"
#include "support/host/amounts.h"
#include "support/host/limits.h"

namespace aot {
namespace {

using bundler::Amount;
using bundler::Summary;
using Lines = std::vector<std::vector<std::string>>;

struct ListFlags {
  std::vector<std::string> sources;
  std::string python = "python3";
  bool kernels = false;
  bool json = false;
};

uint64_t count_rows(const bundler::Op& op, const kb::Target& target) {
  const auto table = op.tables.find(target);
  return table == op.tables.end() ? 0 : table->second.rows.size();
}

uint64_t count_rows(const bundler::Contents& contents, const kb::Target& target) {
  uint64_t rows = 0;
  for (const auto& [name, op] : contents.ops) rows += count_rows(op, target);
  return rows;
}

void print_section(const Lines& lines) {
  if (lines.size() == 1) return;
  fmt::print("\n");
  print_columns(lines);
}

Lines amounts_by_arch(const char* what, const std::map<kb::TargetId, Amount>& amounts) {
  Lines lines = {{"arch", what, "size", "stored"}};
  for (const auto& [arch, amount] : amounts) {
    lines.push_back({arch.str(), kb::show_count(amount.objects), kb::show_bytes(amount.bytes),
                     kb::show_bytes(amount.stored_bytes)});
  }
  return lines;
}

void print_overview(const kb::BundleFile& file, const Summary& summary) {
  const bundler::Contents& tables = summary.tables;
  fmt::print(
      "{}: {}{}, of which {} are tables and names; {} compression\n", kb::printable(file.path()),
      tables.project.names.empty() ? "" : "project " + kb::quote(tables.project.label()) + ", ",
      kb::show_bytes(file.size()), kb::show_bytes(file.index_bytes()), name_of(tables.compression));
  for (const auto& [name, value] : tables.provenance)
    fmt::print("{}\n", kb::printable(fmt::format("{} {}", name == "hip" ? "HIP" : name, value)));

  Lines targets = {{"target", "rows", "objects", "size", "stored"}};
  for (const auto& [target, amount] : summary.by_target) {
    targets.push_back({target.str(), kb::show_count(count_rows(tables, target)),
                       kb::show_count(amount.objects), kb::show_bytes(amount.bytes),
                       kb::show_bytes(amount.stored_bytes)});
  }
  Lines ops = {{"rows of op"}};
  for (const kb::Target& target : tables.targets) ops[0].push_back(target.str());
  for (const auto& [name, op] : tables.ops) {
    ops.push_back({name});
    for (const kb::Target& target : tables.targets) {
      ops.back().push_back(kb::show_count(count_rows(op, target)));
    }
  }
  Lines toolchains = {{"objects", "toolchain"}};
  for (const auto& [name, objects] : summary.toolchains) {
    toolchains.push_back({kb::show_count(objects), name});
  }
  std::map<kb::TargetId, Amount> members_by_arch;
  for (const bundler::ObjectSummary& member : summary.members)
    members_by_arch[member.entry.target].add(member.bytes, member.stored_bytes);
  for (const Lines& section : {targets, amounts_by_arch("objects", summary.by_arch),
                               amounts_by_arch("members", members_by_arch), ops, toolchains})
    print_section(section);
}

void print_kernels(const Summary& summary) {
  Lines lines = {{"arch"}};
  for (const auto& resource : bundler::kernel_resources) lines[0].emplace_back(resource.name);
  lines[0].insert(lines[0].end(), {"object", "kernel"});
  for (const bundler::ObjectSummary& object : summary.objects) {
    for (const bundler::KernelInfo& kernel : object.info.kernels) {
      auto& line = lines.emplace_back(1, object.entry.target.str());
      for (const auto& resource : bundler::kernel_resources) {
        line.push_back(std::to_string(kernel.*resource.field));
      }
      line.insert(line.end(), {object.entry.name, kernel.symbol});
    }
  }
  print_section(lines);
}

void write_amount(Json& json, const Amount& amount) {
  json.attribute("objects", amount.objects);
  json.attribute("bytes", amount.bytes);
  json.attribute("stored_bytes", amount.stored_bytes);
}

void write_op(Json& json, const std::string& name, const bundler::Op& op) {
  json.attribute("name", json_text(name));
  json.attributeArray("key", [&] {
    for (const kb::KeyColumn& column : op.schema.key) json.value(json_text(column.name));
  });
  json.attributeObject("rows", [&] {
    for (const auto& [target, table] : op.tables) {
      json.attribute(json_text(target.str()), table.rows.size());
    }
  });
}

void write_file(Json& json, const bundler::ObjectSummary& object) {
  json.attribute("name", json_text(object.entry.name));
  json.attribute("arch", json_text(object.entry.target.str()));
  json.attribute("bytes", object.bytes);
  json.attribute("stored_bytes", object.stored_bytes);
}

void write_object(Json& json, const bundler::ObjectSummary& object) {
  write_file(json, object);
  json.attribute("code_object_version", object.info.version);
  json_objects(json, "kernels", object.info.kernels, [&](const bundler::KernelInfo& kernel) {
    json.attribute("symbol", json_text(kernel.symbol));
    for (const auto& resource : bundler::kernel_resources) {
      json.attribute(resource.name, kernel.*resource.field);
    }
  });
}

void write_summary(Json& json, const kb::BundleFile& file, const Summary& summary) {
  const bundler::Contents& tables = summary.tables;
  json.attribute("path", json_text(file.path()));
  json.attribute("project", json_text(tables.project.label()));
  json.attribute("format_version", file.version());
  json.attribute("compression", std::string(name_of(tables.compression)));
  for (const auto& [key, wanted] : {std::pair("hip_versions", "hip"), {"revisions", "revision"}}) {
    json.attributeArray(key, [&, wanted = wanted] {
      for (const auto& [name, value] : tables.provenance) {
        if (name == wanted) json.value(json_text(value));
      }
    });
  }
  json.attribute("bytes", file.size());
  json.attribute("index_bytes", file.index_bytes());
  json_objects(json, "targets", summary.by_target, [&](const auto& entry) {
    json.attribute("target", json_text(entry.first.str()));
    json.attribute("rows", count_rows(tables, entry.first));
    write_amount(json, entry.second);
  });
  json_objects(json, "arches", summary.by_arch, [&](const auto& entry) {
    json.attribute("arch", json_text(entry.first.str()));
    write_amount(json, entry.second);
  });
  json_objects(json, "ops", tables.ops,
               [&](const auto& entry) { write_op(json, entry.first, entry.second); });
  json_objects(json, "toolchains", summary.toolchains, [&](const auto& entry) {
    json.attribute("name", json_text(entry.first));
    json.attribute("objects", entry.second);
  });
  json_objects(json, "objects", summary.objects,
               [&](const auto& object) { write_object(json, object); });
  json_objects(json, "members", summary.members,
               [&](const auto& member) { write_file(json, member); });
}

void write_replacement(Json& json, const Replacement& replacement) {
  json.attribute("overlay", json_text(replacement.overlay));
  json.attribute("base", json_text(replacement.base));
  json.attribute("op", json_text(replacement.op));
  json.attribute("target", json_text(replacement.target.str()));
  json.attribute("kernel", json_text(replacement.kernel));
  json.attribute("rows", replacement.rows);
  json.attribute("is_default", replacement.is_default);
}

Exit run_list(const ListFlags& flags, kb::Diagnostics& diagnostics) {
  const Sources sources(flags.sources, flags.python);
  const std::unique_ptr<kb::Bundle> bundle = sources.open();
  const auto& files = bundle->path().files();
  const auto summary_of = [](const auto& file) {
    return bundler::summarize(*file, kb::usable_threads(0));
  };
  const std::vector<Replacement> replacements = find_replacements(bundle->path());
  for (const Replacement& replacement : replacements) diagnostics.warning("", replacement.str());
  if (flags.json) {
    print_json([&](Json& json) {
      const auto write = [&](const auto& file) { write_summary(json, *file, summary_of(file)); };
      json.object([&] {
        if (files.size() == 1) return write(files.front());
        json_objects(json, "bundles", files, write);
        json_objects(json, "replacements", replacements,
                     [&](const auto& replacement) { write_replacement(json, replacement); });
      });
    });
    return Exit::done;
  }
  for (const auto& file : files) {
    const Summary summary = summary_of(file);
    if (file != files.front()) fmt::print("\n");
    print_overview(*file, summary);
    if (flags.kernels) print_kernels(summary);
  }
  return Exit::done;
}

}  // namespace

Command list_command() {
  const auto flags = std::make_shared<ListFlags>();
  return {
      .name = "list",
      .summary = "Show a bundle's targets, ops, sizes, toolchains and kernels",
      .examples = {"list builtin.kbundle", "list builtin.kbundle --kernels"},
      .options = {{.names = "FILE",
                   .value = &flags->sources,
                   .help = "A bundle, a wheel or an installed name; or several, the overlay first",
                   .required = true},
                  python_option(flags->python),
                  {"--kernels", &flags->kernels, "Add each kernel's registers, LDS and spills"},
                  json_option(flags->json)},
      .run = [flags](kb::Diagnostics& diagnostics) { return run_list(*flags, diagnostics); },
  };
}

}  // namespace aot
