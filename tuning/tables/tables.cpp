#include "tuning/tables/tables.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include <fmt/core.h>

#include "support/text.h"
#include "tuning/csv/cells.h"
#include "tuning/csv/csv.h"
#include "tuning/tables/key_numbers.h"
#include "tuning/tables/row_reader.h"
#include "tuning/tables/row_target.h"

namespace tuning {
namespace {

class Reader {
 public:
  Reader(const Rules& rules, const ReadOptions& options, kb::Diagnostics& diagnostics)
      : rules_(rules), options_(options), diagnostics_(diagnostics) {
    for (const Names* names :
         {&rules.key, &rules.kernel_columns, &rules.mentioned, &rules.other_spellings}) {
      spellings_.insert(spellings_.end(), names->begin(), names->end());
    }
    tables_.schema.config = rules.kernel_columns;
    for (const auto& [name, value] : rules.defaults) add_config_column(name);
  }

  Tables read(std::vector<TableFile> files) && {
    tables_.files = std::move(files);
    for (uint32_t file = 0; file < tables_.files.size(); ++file) {
      if (const std::optional<Csv> csv = open(tables_.files[file])) read_file(*csv, file);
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

  // Once a file has an optional key column, a later one that lacks it has more likely lost it.
  Names required_columns() const {
    Names required;
    for (const Names* names : {&rules_.key, &rules_.kernel_columns}) {
      std::ranges::copy_if(*names, std::back_inserter(required), [&](const std::string& name) {
        return !find_by_name(rules_.defaults, name) &&
               (!find_name(rules_.optional_columns, name) ||
                tables_.columns.contains(kb::to_lower(name)));
      });
    }
    return required;
  }

  std::optional<Csv> open(const TableFile& table) {
    try {
      const std::string bytes = read_table_bytes(table.path);
      bytes_ += bytes.size();
      return Csv(bytes, table.name, required_columns(), diagnostics_, options_.keep_going);
    } catch (const kb::Error& error) {
      report_unreadable(error, "table", options_.keep_going, diagnostics_);
      return std::nullopt;
    }
  }

  bool is_wanted(const kb::Target& row) const {
    return !options_.targets || std::ranges::any_of(*options_.targets, [&](const kb::Target& gpu) {
      return serves(row, gpu, rules_);
    });
  }

  // A row whose target could not be read has none, and so is wanted.
  void report_bad_row(const Row& row, const kb::Error& error) {
    if (is_wanted(row.target)) {
      report_unreadable({tables_.place(row), error.what()}, "row", options_.keep_going,
                        diagnostics_);
    } else {
      diagnostics_.warning(tables_.place(row),
                           fmt::format("{}; the row is for {}, which is not being built",
                                       error.what(), row.target.str()));
    }
  }

  void read_file(const Csv& csv, uint32_t file) {
    const std::string& name = tables_.files[file].name;
    warn_of_other_target_columns(csv, name, rules_, diagnostics_);
    add_config_columns(csv);
    check_size(name);
    for (const std::string& column : csv.header()) tables_.columns.insert(kb::to_lower(column));
    for (const std::string& column : rules_.key) {
      tables_.lacks_key_columns |= !csv.records().empty() && !csv.find_column(column) &&
                                   !find_by_name(rules_.defaults, column);
    }
    RowReader reader(csv, rules_, tables_.schema.config);
    choice_numbers_.clear();
    guessed_counts_.clear();
    std::vector<uint32_t> unwanted_lines;
    for (const Csv::Record& record : csv.records()) {
      const auto cells = csv.cells(record);
      ++tables_.rows_read;
      if (reader.is_dropped(cells)) continue;
      Row row = {.file = file, .line = record.line};
      try {
        read_row(reader, cells, row);
        tables_.rows.push_back(row);
      } catch (const kb::Error& error) {
        report_bad_row(row, error);
      }
      if (!is_wanted(row.target)) unwanted_lines.push_back(row.line);
      check_size(name);
    }
    csv.warn_of_shifted_cells(diagnostics_, [&](const Csv::Record& record) {
      return !std::ranges::binary_search(unwanted_lines, record.line);
    });
  }

  void read_row(RowReader& reader, RowReader::Cells cells, Row& row) {
    row.target = reader.target(cells);
    if (!rules_.default_gfx.empty() && !reader.has_arch(cells)) warn_of_guessed_arch(row);
    const std::vector<kb::KeyCell>& key = reader.key(cells, row.target.arch);
    row.choice = number_choice(reader, cells);
    row.time = reader.time(cells);
    row.key = key_numbers_.number(key, tables_.keys);
    if (!is_wanted(row.target)) return;
    checked_choices_.resize(tables_.choices.size());
    const bool is_new_choice = !checked_choices_[row.choice];
    checked_choices_[row.choice] = true;
    for (const std::string& text : reader.ambiguities(cells, is_new_choice)) {
      diagnostics_.strict_warning(tables_.place(row), text);
    }
  }

  uint32_t number_choice(RowReader& reader, RowReader::Cells cells) {
    const std::string& spelling = reader.choice_spelling(cells);
    if (const auto known = choice_numbers_.find(spelling); known != choice_numbers_.end()) {
      return known->second;
    }
    tables_.choices.push_back(reader.choice(cells));
    return choice_numbers_[spelling] = tables_.choices.size() - 1;
  }

  // Manifests rely on the inherited counts beside a default_gfx, so they win. That is plainly meant
  // if they name its arch too, and plainly not if its arch is being built with this count.
  void warn_of_guessed_arch(const Row& row) {
    const kb::Target other = {rules_.default_gfx, row.target.cu_count};
    if (!rules_.inherits_gfx_of_cu_num || other.cu_count == 0 || other == row.target ||
        !guessed_counts_.insert(other.cu_count).second) {
      return;
    }
    const bool is_built = options_.targets && options_.targets->contains(other);
    const auto names_it = [&](const auto& entry) { return entry.second == other.arch; };
    if (!is_built && std::ranges::any_of(rules_.gfx_of_cu_num, names_it)) return;
    diagnostics_.report(
        is_built ? diagnostics_.strict_severity() : kb::Severity::warning,
        {tables_.place(row),
         fmt::format("rows with {0} CUs and no arch are taken for {1}, and not for the default_gfx "
                     "{2}: set gfx_of_cu_num = {{}} if they are for {2}, and gfx_of_cu_num = "
                     "{{ {0} = \"{1}\" }} if not",
                     other.cu_count, row.target.arch, other.arch)});
  }

  // Every choice has a cell for each column of every file.
  void check_size(const std::string& file) const {
    const size_t columns = tables_.schema.config.size();
    if (columns > kb::max_config_columns) {
      throw kb::Error(file, fmt::format("an op's tables may have at most {} columns between them",
                                        kb::max_config_columns));
    }
    if (tables_.choices.size() * columns > max_cells(bytes_)) {
      throw kb::Error(file, fmt::format("the op's tables have {} columns between them, and the "
                                        "rows lack most of those",
                                        columns));
    }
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
    if (type == kb::ColumnType::text) {
      if (!find_by_name(rules_.types, name)) warn_of_numbers_as_text(column);
    } else if (texts > 0) {
      std::erase_if(tables_.rows, [&](const Row& row) {
        const auto* text = std::get_if<std::string>(&tables_.keys[row.key][column]);
        if (text != nullptr) report_bad_row(row, not_of_type(*text, name, type));
        return text != nullptr;
      });
    }
  }

  // A lookup of 7168 would never find the text "7.168".
  void warn_of_numbers_as_text(size_t column) {
    const Row* first = nullptr;
    for (const Row& row : tables_.rows) {
      const auto* text = std::get_if<std::string>(&tables_.keys[row.key][column]);
      if (text == nullptr || is_missing(*text)) continue;
      if (!looks_like_number(*text)) return;
      if (first == nullptr) first = &row;
    }
    if (first == nullptr) return;
    diagnostics_.strict_warning(
        tables_.place(*first),
        fmt::format("{} is {}, so this key column holds text, which a lookup must spell alike: "
                    "write integers, or give the column the type \"text\"",
                    rules_.key[column],
                    kb::quote(std::get<std::string>(tables_.keys[first->key][column]))));
  }

  const Rules& rules_;
  const ReadOptions& options_;
  kb::Diagnostics& diagnostics_;
  Names spellings_;
  Tables tables_;
  size_t bytes_ = 0;
  KeyNumbers key_numbers_;
  std::vector<bool> checked_choices_;  // for ambiguous cells, by a row that is wanted

  // Of the file at hand.
  std::unordered_map<std::string, uint32_t> choice_numbers_;
  std::set<uint32_t> guessed_counts_;
};

}  // namespace

Tables read_tables(std::vector<TableFile> files, const Rules& rules, const ReadOptions& options,
                   kb::Diagnostics& diagnostics) {
  Tables tables = Reader(rules, options, diagnostics).read(std::move(files));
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
  return Reader(settled, options, diagnostics).read(std::move(tables.files));
}

}  // namespace tuning
