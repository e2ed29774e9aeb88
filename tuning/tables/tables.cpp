#include "tuning/tables/tables.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include <fmt/core.h>

#include "support/text.h"
#include "tuning/csv/cells.h"
#include "tuning/csv/csv.h"
#include "tuning/tables/key_numbers.h"

namespace tuning {
namespace {

// Where a column's cells come from in one file.
struct Source {
  std::string name;
  std::optional<size_t> position;
  std::string otherwise;
  std::optional<kb::ColumnType> type;

  std::string_view in(std::span<const std::string_view> cells) const {
    return position ? cells[*position] : otherwise;
  }
};

struct Columns {
  Source gfx, cu_num, time;
  std::vector<Source> key, config, kernels;
  std::vector<std::pair<Source, Names>> drop;
};

class Reader {
 public:
  Reader(const Rules& rules, kb::Diagnostics& diagnostics)
      : rules_(rules), diagnostics_(diagnostics) {
    for (const Names* names : {&rules.key, &rules.kernel_columns}) {
      for (const std::string& name : *names) {
        if (!find_by_name(rules.defaults, name)) required_.push_back(name);
        spellings_.push_back(name);
      }
    }
    for (const Names* names : {&rules.mentioned, &rules.other_spellings}) {
      spellings_.insert(spellings_.end(), names->begin(), names->end());
    }
    tables_.schema.config = rules.kernel_columns;
    for (const auto& [name, value] : rules.defaults) add_config_column(name);
  }

  Tables read(std::vector<TableFile> files) && {
    tables_.files = std::move(files);
    for (uint32_t file = 0; file < tables_.files.size(); ++file) {
      try {
        read_file(file);
      } catch (const kb::Error& error) {
        diagnostics_.report(kb::Severity::error, error);
      }
    }
    settle_config();
    for (size_t column = 0; column < rules_.key.size(); ++column) settle_key_type(column);
    return std::move(tables_);
  }

 private:
  void add_config_column(const std::string& name) {
    if (name.empty() || rules_.is_target_column(name)) return;
    for (const Names* names :
         {&rules_.key, &rules_.ignored_columns, &std::as_const(tables_.schema.config)}) {
      if (find_name(*names, name) != nullptr) return;
    }
    if (!find_name(rules_.measurements, name) || find_name(rules_.mentioned, name)) {
      tables_.schema.config.push_back(name);
    }
  }

  // A header that spells a known column in another case has lost the case of the others too.
  void add_config_columns(const Csv& csv) {
    const bool is_recased = std::ranges::any_of(csv.header(), [&](const std::string& name) {
      const std::string* const known = find_name(spellings_, name);
      return known != nullptr && *known != name;
    });
    for (const std::string& name : csv.header()) {
      const std::string* const known = find_name(spellings_, name);
      add_config_column(known ? *known : is_recased ? kb::to_lower(name) : name);
    }
  }

  Columns find_columns(const Csv& csv) const {
    const auto source = [&](const std::string& name) {
      const bool is_kernel = find_name(rules_.kernel_columns, name) != nullptr;
      return Source{name, csv.find_column(name), find_by_name(rules_.defaults, name).value_or(""),
                    is_kernel ? kb::ColumnType::text : find_by_name(rules_.types, name)};
    };
    Columns columns = {source(rules_.gfx_column), source(rules_.cu_num_column),
                       source(rules_.time_column)};
    for (const auto& name : rules_.key) columns.key.push_back(source(name));
    for (const auto& name : tables_.schema.config) columns.config.push_back(source(name));
    for (const auto& name : rules_.kernel_columns) columns.kernels.push_back(source(name));
    for (const auto& [name, values] : rules_.drop) columns.drop.emplace_back(source(name), values);
    return columns;
  }

  // Read as a setting, a misspelt target column would make every row serve every GPU.
  void warn_of_misspelt_columns(const Csv& csv, const std::string& file) const {
    for (const std::string& name : csv.header()) {
      std::string letters = kb::to_lower(name);
      std::erase_if(letters, [](char c) { return c < 'a' || c > 'z'; });
      const bool is_count = letters == "cunum" || letters == "numcu" || letters == "cucount";
      const std::string& meant = is_count ? rules_.cu_num_column : rules_.gfx_column;
      if ((is_count || letters == "arch" || letters == "gfx") && !csv.find_column(meant)) {
        diagnostics_.strict_warning(
            file, fmt::format("the column {} does not choose a row's target; only "
                              "one named {} does",
                              kb::quote(name), meant));
      }
    }
  }

  // In a file with decimal commas, nothing tells the list 16,20 from the number 16.2.
  void warn_of_ambiguous_commas(const Csv& csv, const Columns& columns,
                                const CellReader& reader) const {
    if (!reader.has_decimal_commas()) return;
    for (const Source& column : columns.config) {
      if (column.type) continue;
      const auto found = std::ranges::find_if(csv.records(), [&](const Csv::Record& record) {
        return may_be_list(column.in(csv.cells(record)));
      });
      if (found == csv.records().end()) continue;
      diagnostics_.warning(
          csv.place(found->line),
          fmt::format("{} is {}, which is read as a number: if it is a list, give the column the "
                      "type \"text\", and if not, write it with a point",
                      column.name, kb::quote(column.in(csv.cells(*found)))));
    }
  }

  void read_file(uint32_t file) {
    const TableFile& table = tables_.files[file];
    const Csv csv = Csv::read(table.path, table.name, required_, diagnostics_);
    warn_of_misspelt_columns(csv, table.name);
    add_config_columns(csv);
    for (const std::string& name : csv.header()) tables_.columns.insert(kb::to_lower(name));
    const Columns columns = find_columns(csv);
    const CellReader reader(csv, rules_.measurements);
    warn_of_ambiguous_commas(csv, columns, reader);
    choice_numbers_.clear();
    for (const Csv::Record& record : csv.records()) {
      const auto cells = csv.cells(record);
      ++tables_.rows_read;
      const auto is_dropped = [&](const auto& rule) {
        return std::ranges::count(rule.second, rule.first.in(cells)) != 0;
      };
      if (std::ranges::any_of(columns.drop, is_dropped)) continue;
      try {
        tables_.rows.push_back({.target = read_target(columns, reader, cells),
                                .key = read_key(columns, reader, cells),
                                .choice = read_choice(columns, reader, cells),
                                .file = file,
                                .line = record.line,
                                .time = reader.time(columns.time.in(cells), columns.time.name)});
      } catch (const kb::Error& error) {
        diagnostics_.error(csv.place(record.line), error.what());
      }
    }
  }

  kb::Target read_target(const Columns& columns, const CellReader& reader,
                         std::span<const std::string_view> cells) {
    kb::Target target;
    if (const std::string_view cell = columns.cu_num.in(cells); !is_missing(cell)) {
      const auto count =
          std::get<int64_t>(reader.key(cell, rules_.cu_num_column, kb::ColumnType::integer));
      if (count < 0 || count > kb::max_cu_count) {
        throw kb::Error(fmt::format("{} is {}, which no GPU has", rules_.cu_num_column, count));
      }
      target.cu_count = static_cast<uint32_t>(count);
    }
    const std::string_view gfx = columns.gfx.in(cells);
    if (gfx.empty() || gfx != last_arch_) last_arch_ = arch_of_row(gfx, target.cu_count, rules_);
    target.arch = last_arch_;
    return target;
  }

  uint32_t read_key(const Columns& columns, const CellReader& reader,
                    std::span<const std::string_view> cells) {
    key_.clear();
    for (const Source& column : columns.key) {
      const auto& cell = key_.emplace_back(reader.key(column.in(cells), column.name, column.type));
      if (std::holds_alternative<std::monostate>(cell) && !rules_.blank_matches_any) {
        throw kb::Error(fmt::format("the key column {} is empty", column.name));
      }
    }
    return key_numbers_.number(key_, tables_.keys);
  }

  uint32_t read_choice(const Columns& columns, const CellReader& reader,
                       std::span<const std::string_view> cells) {
    identity_.clear();
    for (const Source& column : columns.config) identity_.append(column.in(cells)).push_back('\0');
    if (const auto known = choice_numbers_.find(identity_); known != choice_numbers_.end()) {
      return known->second;
    }
    Choice choice;
    for (const Source& column : columns.config) {
      choice.config.push_back(reader.setting(column.in(cells), column.name, column.type));
    }
    for (const Source& column : columns.kernels) {
      const std::string_view name = column.in(cells);
      if (std::ranges::any_of(name, kb::is_control)) {
        throw kb::Error(kb::quote(name) + " cannot name a kernel: it has a control character");
      }
      if (!name.empty() && !find_name(rules_.no_kernel, name)) choice.kernels.emplace_back(name);
    }
    if (choice.kernels.empty() && !columns.kernels.empty()) {
      throw kb::Error(fmt::format("{} names no kernel", columns.kernels.front().name));
    }
    tables_.choices.push_back(std::move(choice));
    return choice_numbers_[identity_] = tables_.choices.size() - 1;
  }

  // Sorts the columns by name, so that their order in the files leaves no trace.
  void settle_config() {
    Names& names = tables_.schema.config;
    std::vector<size_t> order(names.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](size_t column) { return kb::to_lower(names[column]); });
    const auto reorder = [&](Names& cells) {
      cells.resize(order.size());
      Names sorted;
      for (const size_t column : order) sorted.push_back(std::move(cells[column]));
      cells = std::move(sorted);
    };
    for (Choice& choice : tables_.choices) reorder(choice.config);
    reorder(names);
  }

  // Where the manifest gives no type, the majority decides, so that a typo is an error and does not
  // turn a column of numbers into text.
  void settle_key_type(size_t column) {
    const std::string& name = rules_.key[column];
    size_t numbers = 0;
    size_t texts = 0;
    for (const auto& key : tables_.keys) {
      numbers += std::holds_alternative<int64_t>(key[column]) ? 1 : 0;
      texts += std::holds_alternative<std::string>(key[column]) ? 1 : 0;
    }
    const kb::ColumnType type =
        find_by_name(rules_.types, name)
            .value_or(numbers > 0 && numbers >= texts ? kb::ColumnType::integer
                                                      : kb::ColumnType::text);
    tables_.schema.key.push_back({name, type});
    if (type != kb::ColumnType::text && texts > 0) {
      for (const Row& row : tables_.rows) {
        const auto* text = std::get_if<std::string>(&tables_.keys[row.key][column]);
        if (text != nullptr)
          diagnostics_.error(tables_.place(row), not_of_type(*text, name, type).what());
      }
    }
  }

  const Rules& rules_;
  kb::Diagnostics& diagnostics_;
  Names required_;
  Names spellings_;
  Tables tables_;
  KeyNumbers key_numbers_;
  std::unordered_map<std::string, uint32_t>
      choice_numbers_;  // by the cells as one file spells them

  // Kept from row to row, to save allocations.
  std::string last_arch_;
  std::string identity_;
  std::vector<kb::KeyCell> key_;
};

}  // namespace

std::string arch_of_row(std::string_view gfx, uint32_t cu_count, const Rules& rules) {
  // Merging tables in pandas fills an absent gfx or cu_num with 0.
  if (!is_missing(gfx) && gfx != "0" && gfx != "0.0") {
    const kb::Gpu gpu = kb::parse_gpu(gfx);
    if (gpu.cu_count != 0 || kb::is_generic(gpu.id.arch)) {
      throw kb::Error(rules.gfx_column + " is " + kb::quote(gfx) +
                      ", which is not the arch of a GPU");
    }
    return gpu.id.arch;
  }
  if (cu_count == 0) return "";
  if (rules.gfx_of_cu_num.contains(cu_count)) return rules.gfx_of_cu_num.at(cu_count);
  if (!rules.default_gfx.empty()) return rules.default_gfx;
  throw kb::Error(
      fmt::format("the row has no {0}, and {1} CUs do not tell which arch it is for: add "
                  "a {0} column, or set the op's default_gfx",
                  rules.gfx_column, cu_count));
}

Tables read_tables(std::vector<TableFile> files, const Rules& rules, kb::Diagnostics& diagnostics) {
  Tables tables = Reader(rules, diagnostics).read(std::move(files));
  // A column's type is known only at the end. If it is text, cells such as 007 and True have lost
  // their spelling by then, and may have been taken for one key. That is rare, so read again.
  Rules settled = rules;
  for (size_t column = 0; column < rules.key.size(); ++column) {
    const auto is_number = [&](const auto& key) {
      return std::holds_alternative<int64_t>(key[column]);
    };
    if (tables.schema.key[column].type == kb::ColumnType::text &&
        std::ranges::any_of(tables.keys, is_number)) {
      settled.types[rules.key[column]] = kb::ColumnType::text;
    }
  }
  if (settled.types == rules.types) return tables;
  return Reader(settled, diagnostics).read(std::move(tables.files));
}

}  // namespace tuning
