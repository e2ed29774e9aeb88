#include "aot/plan/settings_tables.h"

#include "tuning/csv/cells.h"
#include "tuning/csv/csv.h"

namespace aot {

const SettingsTables::Settings& SettingsTables::of(const SettingsSource& source,
                                                   const std::string& kernel) {
  const auto [entry, is_new] = sources_.try_emplace(source);
  if (is_new && !source.glob.empty()) {
    for (const std::string& file : kb::find_files(project_.root, source.glob))
      read(project_.path_of(file), source.key, entry->second);
  }
  return entry->second[kernel];
}

// No row depends on these tables, so a fault in one is only ever a warning.
void SettingsTables::read(const std::string& path, const std::string& key, ByKernel& kernels) try {
  const std::string bytes = tuning::read_table_bytes(path);
  if (tuning::Csv::count_missing(bytes, path, {&key, 1}) != 0) return;
  kb::Diagnostics warnings([&](kb::Severity, const kb::Error& fault) {
    diagnostics_.report(kb::Severity::warning, fault);
  });
  const tuning::Csv csv(bytes, path, {&key, 1}, warnings, true);
  const tuning::CellReader reader(csv, {});
  const size_t key_column = csv.find_column(key).value();
  for (const tuning::Csv::Record& record : csv.records()) {
    const std::span cells = csv.cells(record);
    Settings row;
    for (size_t i = 0; i < cells.size(); ++i) {
      if (i != key_column && !csv.header()[i].empty() && !cells[i].empty())
        row.emplace(csv.header()[i], reader.setting(tuning::without_comment(cells[i]),
                                                    csv.header()[i], std::nullopt));
    }
    Settings& kept =
        kernels.try_emplace(std::string(tuning::without_comment(cells[key_column])), row)
            .first->second;
    std::erase_if(kept, [&](const auto& cell) { return row[cell.first] != cell.second; });
  }
} catch (const kb::Error& error) {
  diagnostics_.warning(error.place().empty() ? path : std::string(error.place()),
                       std::string(error.cause()));
}

}  // namespace aot
