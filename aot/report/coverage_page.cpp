#include "aot/report/coverage_page.h"

#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/core.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/raw_ostream.h>

#include "aot/report/answer.h"
#include "support/host/amounts.h"
#include "support/text.h"

namespace aot {
namespace {

constexpr std::string_view head = R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
body { font: 14px/1.45 system-ui, sans-serif; color: #1b2430; background: #fff; margin: 2rem; }
h1 { font-size: 1.5rem; margin-bottom: .25rem; }
h2 { font-size: 1.1rem; margin: 2rem 0 .25rem; overflow-wrap: anywhere; }
p { color: #4a5565; margin: .25rem 0 .75rem; max-width: 60rem; }
a { color: inherit; }
.scroll { overflow-x: auto; margin-bottom: .5rem; }
table { border-spacing: 2px; font-variant-numeric: tabular-nums; }
th { font-weight: 600; padding: .25rem .5rem; text-align: right; white-space: nowrap; }
th:first-child, .text th, .text td { text-align: left; }
td { padding: .25rem .5rem; text-align: right; border-radius: 3px; white-space: nowrap; }
td small { display: block; }
.text td { white-space: normal; background: #f3f5f8; }
summary { cursor: pointer; margin: .25rem 0; }
td.empty { background: #f3f5f8; color: #667085; }
td.exact { background: #1c5cab; color: #fff; }
td.rounded { background: #c5dcf7; }
td.default { background: #fde8b8; }
td.none { background: #f9cfc7; }
</style>
)";

std::string escaped(std::string_view text) {
  std::string html;
  llvm::raw_string_ostream stream(html);
  llvm::printHTMLEscaped(text, stream);
  return html;
}

// One hue from pale to dark. It skips the middle, where neither dark nor white text reads well.
std::string heat_cell(double heat, const std::string& html) {
  const bool is_dark = heat > 0.6;
  return fmt::format(R"(<td style="background:hsl(213 70% {:.0f}%){}">{}</td>)",
                     is_dark ? 69 - 40 * heat : 95 - 48 * heat, is_dark ? ";color:#fff" : "", html);
}

std::string table(const std::string& rows, std::string_view style = "") {
  return fmt::format("<div class=\"scroll\"><table class=\"{}\">\n{}</table></div>\n", style, rows);
}

std::string target_headings(const Coverage& coverage) {
  return kb::join(coverage.targets, "",
                  [](const kb::Target& target) { return "<th>" + escaped(target.str()); });
}

std::string overview_cell(const TableCoverage& cell, size_t most_rows) {
  if (cell.rows == 0)
    return fmt::format("<td class=\"empty\">{}", cell.has_default ? "default only" : "no rows");
  return heat_cell(
      std::log1p(static_cast<double>(cell.rows)) / std::log1p(static_cast<double>(most_rows)),
      fmt::format("<b>{}</b><small>{}{}</small>", kb::counted(cell.rows, "row"),
                  kb::counted(cell.kernels, "kernel"),
                  cell.bytes.value_or(0) > 0 ? ", " + kb::show_bytes(*cell.bytes) : ""));
}

std::string overview(const Coverage& coverage) {
  size_t most_rows = 1;
  for (const OpCoverage& op : coverage.ops) {
    for (const TableCoverage& cell : op.tables) most_rows = std::max(most_rows, cell.rows);
  }
  std::string rows = "<tr><th>op" + target_headings(coverage) + "\n";
  for (const OpCoverage& op : coverage.ops) {
    rows += fmt::format("<tr><th><a href=\"#op{}\">{}</a>", &op - coverage.ops.data(),
                        escaped(op.name));
    for (const TableCoverage& cell : op.tables) rows += overview_cell(cell, most_rows);
    rows += "\n";
  }
  return "<p>The darker a cell, the more rows its table has, on a log scale. Sizes are those of "
         "the "
         "code objects that the rows use, unpacked.</p>\n" +
         table(rows);
}

std::string bucket_map(const Coverage& coverage, const OpCoverage& op) {
  std::set<int64_t> buckets;
  for (const TableCoverage& cell : op.tables) {
    for (const auto& [bucket, counts] : cell.buckets) buckets.insert(bucket);
  }
  if (buckets.empty()) return "";
  std::string rows = "<tr><th>" + escaped(op.rounded_column);
  for (const int64_t bucket : buckets) rows += fmt::format("<th>{}", bucket);
  for (size_t target = 0; target < op.tables.size(); ++target) {
    if (op.tables[target].rows == 0) continue;
    rows += "\n<tr><th>" + escaped(coverage.targets[target].str());
    for (const int64_t bucket : buckets) {
      const auto found = op.tables[target].buckets.find(bucket);
      if (found == op.tables[target].buckets.end()) {
        rows += "<td class=\"empty\">";
        continue;
      }
      const auto [families, covered] = found->second;
      const std::string label = fmt::format("{}/{}", covered, families);
      rows += covered == 0
                  ? "<td class=\"none\">" + label
                  : heat_cell(static_cast<double>(covered) / static_cast<double>(families), label);
    }
  }
  return fmt::format(
      "<p>A family is the shapes that differ only in {0}. Each cell says how many "
      "families have a row in that bucket of {0}.</p>\n{1}",
      escaped(op.rounded_column), table(rows + "\n"));
}

std::string gap_list(const kb::Target& target, const OpCoverage& op, const TableCoverage& cell) {
  if (cell.gaps.empty()) return "";
  std::string rows = "<tr><th>family<th>missing " + escaped(op.rounded_column) + "\n";
  for (const Gap& gap : cell.gaps) {
    rows +=
        fmt::format("<tr><td>{}<td>{}\n", escaped(kb::describe_key(op.family_schema, gap.family)),
                    kb::join(gap.buckets, ", ", [](int64_t n) { return std::to_string(n); }));
  }
  return fmt::format("<details><summary>{} on {}</summary>\n{}</details>\n",
                     kb::counted(cell.gaps.size(), "gap"), escaped(target.str()),
                     table(rows, "text"));
}

std::string shape_list(const Coverage& coverage, const OpCoverage& op) {
  if (op.shapes.empty()) return "";
  std::string totals = "<tr><th>your shapes" + target_headings(coverage);
  for (const kb_match match : shape_outcomes) {
    totals += fmt::format("\n<tr><th>{}", name_of(match));
    for (size_t target = 0; target < coverage.targets.size(); ++target) {
      const size_t count = op.count_shapes(target, match);
      totals += fmt::format("<td class=\"{}\">{}", count > 0 ? name_of(match) : "empty",
                            kb::show_count(count));
    }
  }
  std::string rows = "<tr>";
  for (const kb::KeyColumn& column : op.schema.key) rows += "<th>" + escaped(column.name);
  rows += target_headings(coverage);
  for (const CoveredShape& shape : op.shapes) {
    rows += fmt::format("\n<tr title=\"{}\">", escaped(shape.place));
    for (const std::string& cell : shape.key) rows += "<td>" + escaped(cell);
    for (const kb_match match : shape.matches)
      rows += fmt::format("<td class=\"{0}\">{0}", name_of(match));
  }
  return fmt::format("{}<details><summary>{}, one by one</summary>\n{}</details>\n",
                     table(totals + "\n"), kb::counted(op.shapes.size(), "shape"),
                     table(rows + "\n"));
}

std::string section(const Coverage& coverage, const OpCoverage& op) {
  std::string html =
      fmt::format("<h2 id=\"op{}\">{}</h2>\n<p>Key: {}.", &op - coverage.ops.data(),
                  escaped(op.name), escaped(kb::join(op.schema.key, ", ", &kb::KeyColumn::name)));
  std::vector<std::string> lacking;
  std::string gaps;
  for (size_t target = 0; target < op.tables.size(); ++target) {
    const TableCoverage& cell = op.tables[target];
    gaps += gap_list(coverage.targets[target], op, cell);
    if (cell.tuned_only_elsewhere == 0) continue;
    lacking.push_back(kb::show_count(cell.tuned_only_elsewhere) + " on " +
                      escaped(coverage.targets[target].str()));
  }
  if (!lacking.empty())
    html += " Shapes that miss, but are tuned for another target: " + kb::join(lacking, "; ") + ".";
  return html + "</p>\n" + bucket_map(coverage, op) + gaps + shape_list(coverage, op);
}

}  // namespace

std::string coverage_page(const Coverage& coverage) {
  std::string html = fmt::format("{0}<title>Coverage of {1}</title>\n<h1>Coverage of {1}</h1>\n{2}",
                                 head, escaped(coverage.project), overview(coverage));
  for (const OpCoverage& op : coverage.ops) html += section(coverage, op);
  return html;
}

}  // namespace aot
