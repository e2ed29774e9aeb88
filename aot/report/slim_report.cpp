#include "aot/report/slim_report.h"

#include <algorithm>

#include <fmt/core.h>

#include "aot/report/output.h"
#include "support/host/amounts.h"

namespace aot {
namespace {

using slim::FileReport;
using slim::InputReport;

constexpr size_t most_reasons_shown = 3;    // for each mode of a file
constexpr size_t most_unchanged_shown = 5;  // for each reason

std::string arch_name(const kb::TargetId& target) {
  return target.arch.empty() ? "other" : target.str();
}

// Each text, the commonest first, with what it was found for.
template <typename Item, typename Text>
auto grouped(const std::vector<const Item*>& items, Text text) {
  std::map<std::string, std::vector<const Item*>> groups;
  for (const Item* item : items) groups[std::string(item->*text)].push_back(item);
  std::vector<std::pair<std::string, std::vector<const Item*>>> sorted(groups.begin(),
                                                                       groups.end());
  std::ranges::stable_sort(sorted, std::greater(), [](auto& group) { return group.second.size(); });
  return sorted;
}

void print_modes(const FileReport& file) {
  std::vector<const slim::UnitReport*> all;
  all.reserve(file.units.size());
  for (const slim::UnitReport& unit : file.units) all.push_back(&unit);
  for (const auto& [mode, units] : grouped(all, &slim::UnitReport::mode)) {
    size_t left = units.size();
    size_t shown = 0;
    for (const auto& [reason, same] : grouped(units, &slim::UnitReport::reason)) {
      if (shown++ == most_reasons_shown) break;
      fmt::print("  {}: {}: {}\n", mode, kb::counted(same.size(), "unit"), kb::printable(reason));
      left -= same.size();
    }
    if (left != 0)
      fmt::print("  {}: {} more; --json has each reason\n", mode, kb::show_count(left));
  }
}

void print_file(const FileReport& file) {
  fmt::print("{}: {} -> {}\n", kb::printable(file.path), kb::show_bytes(file.bytes_before),
             kb::show_bytes(file.bytes_after));
  std::vector<std::vector<std::string>> rows = {{"  arch", "before", "in the file", "in a bundle"}};
  for (const auto& [target, bytes] : file.arches) {
    rows.push_back({"  " + arch_name(target), kb::show_bytes(bytes.before),
                    kb::show_bytes(bytes.in_file), kb::show_bytes(bytes.in_bundle)});
  }
  print_columns(std::move(rows));
  print_modes(file);
}

void print_input(const InputReport& input) {
  std::vector<const FileReport*> unchanged;
  for (const FileReport& file : input.files) {
    file.why_unchanged.empty() ? print_file(file) : unchanged.push_back(&file);
  }
  for (const auto& [reason, files] : grouped(unchanged, &FileReport::why_unchanged)) {
    for (const FileReport* file :
         std::span(files).first(std::min(files.size(), most_unchanged_shown))) {
      fmt::print("{}: {}, unchanged: {}\n", kb::printable(file->path),
                 kb::show_bytes(file->bytes_before), kb::printable(reason));
    }
    if (files.size() <= most_unchanged_shown) continue;
    fmt::print("  and {} more like them; --json names each\n",
               kb::show_count(files.size() - most_unchanged_shown));
  }
  for (const auto* files : {&input.added, &input.wheels}) {
    for (const slim::NewFile& file : *files) {
      fmt::print("{}: {}\n", kb::printable(file.path), kb::show_bytes(file.bytes));
    }
  }
}

void write_file(Json& json, const FileReport& file) {
  json.attribute("path", json_text(file.path));
  json.attribute("slimmed", file.why_unchanged.empty());
  if (!file.why_unchanged.empty()) json.attribute("reason", json_text(file.why_unchanged));
  json.attribute("bytes_before", file.bytes_before);
  json.attribute("bytes_after", file.bytes_after);
  json_objects(json, "arches", file.arches, [&](const auto& arch) {
    json.attribute("arch", json_text(arch_name(arch.first)));
    json.attribute("bytes_before", arch.second.before);
    json.attribute("bytes_in_file", arch.second.in_file);
    json.attribute("bytes_in_bundle", arch.second.in_bundle);
  });
  json_objects(json, "units", file.units, [&](const slim::UnitReport& unit) {
    json.attribute("mode", json_text(unit.mode));
    json.attribute("reason", json_text(unit.reason));
  });
}

std::pair<uint64_t, uint64_t> totals(const std::vector<InputReport>& inputs) {
  std::pair<uint64_t, uint64_t> bytes;
  for (const InputReport& input : inputs) {
    bytes.first += input.bytes_before;
    bytes.second += input.bytes_after;
  }
  return bytes;
}

}  // namespace

void print_slim_text(const std::vector<InputReport>& inputs) {
  for (const InputReport& input : inputs) print_input(input);
  const auto [before, after] = totals(inputs);
  fmt::print("in all: {} -> {}\n", kb::show_bytes(before), kb::show_bytes(after));
}

void write_slim_report(Json& json, const std::vector<InputReport>& inputs,
                       const std::set<kb::Gpu>& targets) {
  const auto write_new_file = [&](const slim::NewFile& file) {
    json.attribute("path", json_text(file.path));
    json.attribute("bytes", file.bytes);
    if (!file.arch.empty()) json.attribute("arch", json_text(file.arch));
  };
  json.attributeArray("targets", [&] {
    for (const kb::Gpu& gpu : targets) json.value(gpu.id.str());
  });
  json.attribute("bytes_before", totals(inputs).first);
  json.attribute("bytes_after", totals(inputs).second);
  json_objects(json, "inputs", inputs, [&](const InputReport& input) {
    if (!input.wheel.empty()) json.attribute("wheel", json_text(input.wheel));
    json.attribute("bytes_before", input.bytes_before);
    json.attribute("bytes_after", input.bytes_after);
    json_objects(json, "files", input.files, [&](const auto& file) { write_file(json, file); });
    json_objects(json, "added", input.added, write_new_file);
    json_objects(json, "wheels", input.wheels, write_new_file);
  });
}

}  // namespace aot
