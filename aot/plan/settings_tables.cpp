#include "aot/plan/settings_tables.h"

#include <fmt/core.h>

#include "tuning/csv/cells.h"
#include "tuning/csv/csv.h"

namespace aot {

const SettingsTables::Settings& SettingsTables::of(const SettingsSource& source,
                                                   const std::string& kernel) {
  const auto [entry, is_new] = sources_.try_emplace(source);
  if (is_new) {
    for (const std::string& file : kb::find_files(project_.root, source.glob))
      read(project_.path_of(file), source.key, entry->second);
    if (entry->second.empty()) {
      diagnostics_.warning(
          project_.manifest_path,
          fmt::format("settings_from finds no row: no table that matches {} has one, "
                      "under a column {}",
                      kb::quote(source.glob), kb::quote(source.key)));
    }
  }
  return entry->second[kernel];
}

// A kernel may launch wrongly without its settings, so what is left out fails a strict build.
void SettingsTables::read(const std::string& path, const std::string& key, ByKernel& kernels) try {
  const std::string bytes = tuning::read_table_bytes(path);
  if (tuning::Csv::count_missing(bytes, path, {&key, 1}) != 0) return;
  const tuning::Csv csv(bytes, path, {&key, 1}, diagnostics_, true);
  const tuning::CellReader reader(csv, {});
  const size_t key_column = csv.find_column(key).value();
  for (const tuning::Csv::Record& record : csv.records()) {
    const std::span cells = csv.cells(record);
    Settings row;
    for (size_t i = 0; i < cells.size(); ++i) {
      const std::string& column = csv.header()[i];
      if (i == key_column || column.empty() || cells[i].empty()) continue;
      const std::string_view cell = tuning::without_comment(cells[i]);
      try {
        row.emplace(column, reader.setting(cell, column, std::nullopt));
      } catch (const kb::Error&) {
        row.emplace(column, cell);
        diagnostics_.strict_warning(
            csv.place(record.line),
            fmt::format("{} is {}, which is no plain number, so it is kept as text",
                        kb::printable(column), kb::quote(cell)));
      }
    }
    Settings& kept =
        kernels.try_emplace(std::string(tuning::without_comment(cells[key_column])), row)
            .first->second;
    std::erase_if(kept, [&](const auto& cell) { return row[cell.first] != cell.second; });
  }
} catch (const kb::Error& error) {
  const std::string place = error.place().empty() ? path : std::string(error.place());
  tuning::report_unreadable({place, std::string(error.cause())}, "table", true, diagnostics_);
}

}  // namespace aot
