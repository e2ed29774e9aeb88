#include "tuning/tables/row_reader.h"

#include <algorithm>

#include <fmt/core.h>

#include "support/text.h"
#include "tuning/tables/row_target.h"

namespace tuning {

RowReader::RowReader(const Csv& csv, const Rules& rules, const Names& config_columns)
    : rules_(rules),
      reader_(csv, rules.measurements),
      gfx_(find(csv, rules.gfx_column)),
      cu_num_(find(csv, rules.cu_num_column)),
      time_(find(csv, rules.time_column)) {
  for (const std::string& name : rules.key) key_.push_back(find(csv, name));
  for (const std::string& name : config_columns) config_.push_back(find(csv, name));
  for (const std::string& name : rules.kernel_columns) kernels_.push_back(find(csv, name));
  for (const auto& [name, cells] : rules.drop) {
    auto& [column, values] = drop_.emplace_back(find(csv, name), Names());
    for (const std::string& cell : cells) values.push_back(stored({}, column, cell));
  }
}

RowReader::Column RowReader::find(const Csv& csv, const std::string& name) const {
  const bool is_kernel = find_name(rules_.kernel_columns, name) != nullptr;
  const std::optional<size_t> position = csv.find_column(name);
  return {
      .name = name,
      .position = position,
      .otherwise = find_by_name(rules_.defaults, name).value_or(""),
      .otherwise_by_arch = position ? std::nullopt : find_by_name(rules_.defaults_by_arch, name),
      .type = is_kernel ? kb::ColumnType::text : find_by_name(rules_.types, name),
      .is_kernel = is_kernel,
      .may_be_blank = rules_.blank_matches_any ||
                      (!position && find_name(rules_.optional_columns, name) != nullptr)};
}

// A cell that cannot be read stays as it is, so that `drop` can be rid of it.
std::string RowReader::stored(const CellReader& reader, const Column& column,
                              std::string_view cell) const {
  if (kb::equal_ignoring_case(column.name, rules_.gfx_column)) return kb::to_lower(cell);
  if (column.is_kernel) return std::string(without_comment(cell));
  try {
    return reader.setting(cell, column.name, column.type);
  } catch (const kb::Error&) {
    return std::string(cell);
  }
}

bool RowReader::is_dropped(Cells cells) const {
  return std::ranges::any_of(drop_, [&](const auto& rule) {
    const auto& [column, values] = rule;
    return std::ranges::count(values, stored(reader_, column, column.in(cells))) != 0;
  });
}

bool RowReader::has_arch(Cells cells) const { return names_arch(gfx_.in(cells)); }

kb::Target RowReader::target(Cells cells) {
  kb::Target target;
  if (const std::string_view cell = cu_num_.in(cells); !is_missing(cell)) {
    const auto count = std::get<int64_t>(reader_.key(cell, cu_num_.name, kb::ColumnType::integer));
    if (count < 0 || count > kb::max_cu_count) {
      throw kb::Error(fmt::format("{} is {}, which no GPU has", cu_num_.name, count));
    }
    target.cu_count = static_cast<uint32_t>(count);
  }
  const std::string_view gfx = gfx_.in(cells);
  if (gfx.empty() || gfx != last_arch_) last_arch_ = arch_of_row(gfx, target.cu_count, rules_);
  target.arch = last_arch_;
  return target;
}

const std::vector<kb::KeyCell>& RowReader::key(Cells cells, const std::string& arch) {
  key_cells_.clear();
  for (const Column& column : key_) {
    std::string_view cell = column.in(cells);
    if (column.otherwise_by_arch) {
      const auto found = column.otherwise_by_arch->find(arch);
      if (found == column.otherwise_by_arch->end()) {
        throw kb::Error(fmt::format("the table has no column {}, and `defaults` has none for {}",
                                    column.name, arch.empty() ? "a row with no arch" : arch));
      }
      cell = found->second;
    }
    if (cell.empty() && !column.may_be_blank) {
      throw kb::Error(fmt::format("the key column {} is empty", column.name));
    }
    key_cells_.push_back(reader_.key(cell, column.name, column.type));
  }
  return key_cells_;
}

const std::string& RowReader::choice_spelling(Cells cells) {
  spelling_.clear();
  for (const Column& column : config_) spelling_.append(column.in(cells)).push_back('\0');
  return spelling_;
}

Choice RowReader::choice(Cells cells) const {
  Choice choice;
  for (const Column& column : config_) {
    const std::string_view cell = column.in(cells);
    choice.config.push_back(
        reader_.setting(column.is_kernel ? without_comment(cell) : cell, column.name, column.type));
  }
  for (const Column& column : kernels_) {
    const std::string_view name = without_comment(column.in(cells));
    if (std::ranges::any_of(name, kb::is_control)) {
      throw kb::Error(kb::quote(name) + " cannot name a kernel: it has a control character");
    }
    if (!name.empty() && !find_name(rules_.no_kernel, name)) choice.kernels.emplace_back(name);
  }
  if (choice.kernels.empty() && !kernels_.empty() && !rules_.allows_no_kernel) {
    throw kb::Error(fmt::format("{} names no kernel", kernels_.front().name));
  }
  return choice;
}

std::string RowReader::ambiguity(const Column& column, Cells cells) const {
  const std::string_view cell = column.in(cells);
  // A comment after a number or a kernel's name is left out. After other text it may be meant.
  if (column.position == cells.size() - 1 && !column.type && without_comment(cell) != cell &&
      stored(reader_, column, cell) == cell) {
    return fmt::format(
        "{} is {}, which is stored whole: move a comment to a line of its own, or "
        "give the column the type \"text\"",
        column.name, kb::quote(cell));
  }
  return reader_.ambiguity(cell, column.name, column.type);
}

std::vector<std::string> RowReader::ambiguities(Cells cells, bool is_new_choice) {
  std::vector<std::string> found;
  const auto check = [&](Column& column) {
    if (!column.position || column.is_warned_of) return;
    const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
    if (std::ranges::all_of(column.in(cells), is_digit)) return;
    std::string text = ambiguity(column, cells);
    column.is_warned_of = !text.empty();
    if (column.is_warned_of) found.push_back(std::move(text));
  };
  std::ranges::for_each(key_, check);
  if (is_new_choice) std::ranges::for_each(config_, check);
  return found;
}

}  // namespace tuning
