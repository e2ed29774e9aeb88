#include "bundler/write/op_writer.h"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "loader/format/v1/layout.h"
#include "support/error.h"

namespace bundler {
namespace {

namespace layout = kb::layout;

// A table's rows in the order of their keys, without copying them.
struct SortedTable {
  std::vector<const Row*> rows;
  const Kernel* default_kernel = nullptr;
  bool default_is_shared = false;
};

// Every target's table, and for each arch one of all that is shared, for its other CU counts.
std::map<kb::Target, SortedTable> sort_tables(const Op& op) {
  std::map<kb::Target, SortedTable> tables;
  for (const auto& [target, table] : op.tables) {
    SortedTable& own = tables[target];
    SortedTable& shared = tables[{target.arch, 0}];
    for (const Row& row : table.rows) {
      own.rows.push_back(&row);
      if (row.is_shared) shared.rows.push_back(&row);
    }
    if (!table.default_kernel) continue;
    own.default_kernel = &*table.default_kernel;
    own.default_is_shared = table.default_is_shared;
    if (table.default_is_shared && shared.default_kernel == nullptr) {
      shared.default_kernel = own.default_kernel;
      shared.default_is_shared = true;
    }
  }
  for (auto& [target, table] : tables) {
    std::ranges::stable_sort(table.rows, {},
                             [](const Row* row) { return std::tie(row->key, row->rank); });
    table.rows.erase(std::ranges::unique(table.rows, {}, &Row::key).begin(), table.rows.end());
  }
  std::erase_if(tables, [](const auto& entry) {
    return entry.second.rows.empty() && entry.second.default_kernel == nullptr;
  });
  return tables;
}

class TableWriter {
 public:
  TableWriter(const kb::Schema& schema, IndexWriter& index) : schema_(schema), index_(index) {}

  void write(const kb::Target& target, const SortedTable& table, GridCells& tables) {
    const auto is_unit = [](const Kernel& kernel) { return !kernel.unit_objects.empty(); };
    has_units_ = table.default_kernel != nullptr && is_unit(*table.default_kernel);
    for (const Row* row : table.rows) {
      most_kernels_ = std::max(most_kernels_, row->choice->kernels.size());
      has_units_ |= std::ranges::any_of(row->choice->kernels, is_unit);
    }
    kernels_ = GridCells(layout::Kernels::count + (has_units_ ? 1 : 0));
    choices_ = GridCells(schema_.config.size() + most_kernels_);
    GridCells rows(layout::Rows::first_key + schema_.key.size());
    for (const Row* row : table.rows) rows.add(encoded_rows_.emplace_back(encode(*row)));
    const uint64_t default_kernel = table.default_kernel ? reference(*table.default_kernel) : 0;

    GridCells key_texts(layout::Texts::count);
    for (const std::string_view text : key_texts_) key_texts.add({index_.text(text)});
    tables.add({index_.text(target.arch), target.cu_count, index_.grid(rows), index_.grid(choices_),
                index_.grid(kernels_), index_.grid(key_texts), write_hash_indexes(), default_kernel,
                table.default_is_shared ? 1U : 0U});
  }

 private:
  using Cells = std::vector<uint64_t>;

  Cells encode(const Row& row) {
    Cells cells = {row.tuned_cu_count, row.is_shared ? 1U : 0U, row.rank, 0,
                   choice_number(*row.choice)};
    for (const KeyCell& cell : row.key) {
      if (const auto* number = std::get_if<int64_t>(&cell)) {
        cells.push_back(static_cast<uint64_t>(*number));
      } else if (const auto* text = std::get_if<std::string>(&cell)) {
        key_texts_.insert(*text);
        cells.push_back(index_.text(*text));
      } else {
        cells[layout::Rows::blanks] |= uint64_t{1} << (cells.size() - layout::Rows::first_key);
        cells.push_back(0);
      }
    }
    return cells;
  }

  uint64_t choice_number(const Choice& choice) {
    if (const auto known = known_choices_.find(&choice); known != known_choices_.end()) {
      return known->second;
    }
    Cells cells;
    for (const std::string& cell : choice.config) cells.push_back(index_.text(cell));
    for (const Kernel& kernel : choice.kernels) cells.push_back(reference(kernel));
    cells.resize(schema_.config.size() + most_kernels_);
    const auto [entry, is_new] = choice_numbers_.try_emplace(cells, choices_.size());
    if (is_new) choices_.add(cells);
    return known_choices_[&choice] = entry->second;
  }

  uint64_t reference(const Kernel& kernel) {
    const auto [entry, is_new] = kernel_references_.try_emplace(kernel, kernels_.size() + 1);
    if (is_new) {
      GridCells settings(layout::Settings::count);
      for (const auto& [name, value] : kernel.settings) {
        settings.add({index_.text(name), index_.text(value)});
      }
      Cells cells = {index_.text(kernel.name), index_.text(kernel.object),
                     index_.text(kernel.symbol), index_.grid(settings)};
      GridCells objects(layout::Texts::count);
      for (const std::string& object : kernel.unit_objects) objects.add({index_.text(object)});
      if (has_units_) cells.push_back(index_.grid(objects));
      kernels_.add(cells);
    }
    return entry->second;
  }

  // One for each set of columns that a step ignores, and each set that rows leave blank.
  uint64_t write_hash_indexes() {
    std::set<uint32_t> ignored_sets;
    for (const kb::Step& step : schema_.steps) ignored_sets.insert(step.ignored);
    std::map<uint64_t, std::vector<size_t>> rows_by_blanks;
    for (size_t row = 0; row < encoded_rows_.size(); ++row) {
      rows_by_blanks[encoded_rows_[row][layout::Rows::blanks]].push_back(row);
    }
    if (ignored_sets.size() * rows_by_blanks.size() > layout::max_hash_indexes) {
      throw kb::Error(fmt::format("a table has more than {} patterns of blank key cells",
                                  layout::max_hash_indexes / ignored_sets.size()));
    }
    GridCells hash_indexes(layout::HashIndexes::count);
    for (const uint32_t ignored : ignored_sets) {
      for (const auto& [blanks, rows] : rows_by_blanks) {
        hash_indexes.add({ignored, blanks, write_slots(rows, ignored | blanks)});
      }
    }
    return index_.grid(hash_indexes);
  }

  uint64_t write_slots(std::vector<size_t> rows, uint64_t unused_columns) {
    std::vector<size_t> fields;
    for (size_t column = 0; column < schema_.key.size(); ++column) {
      if ((unused_columns >> column & 1) == 0) fields.push_back(layout::Rows::first_key + column);
    }
    const auto same_key = [&](const Cells& a, const Cells& b) {
      return std::ranges::all_of(fields, [&](size_t field) { return a[field] == b[field]; });
    };

    // Of the rows that these columns cannot tell apart, only the best ranked gets a slot.
    std::ranges::stable_sort(rows, {},
                             [&](size_t row) { return encoded_rows_[row][layout::Rows::rank]; });
    Cells slots(rows.size() * slots_per_row);
    for (const size_t row : rows) {
      const Cells& cells = encoded_rows_[row];
      uint64_t hash = 0;
      for (const size_t field : fields)
        hash = layout::mix(hash, static_cast<int64_t>(cells[field]));
      uint64_t slot = layout::first_slot(hash, slots.size());
      while (slots[slot] != 0 && !same_key(encoded_rows_[layout::slot_row(slots[slot])], cells)) {
        slot = (slot + 1) % slots.size();
      }
      if (slots[slot] == 0) slots[slot] = layout::slot_value(row, hash);
    }
    GridCells grid(1);
    for (const uint64_t slot : slots) grid.add({slot});
    return index_.grid(grid);
  }

  // Most lookups miss once or twice before they hit, and a miss ends at the first empty slot.
  static constexpr size_t slots_per_row = 3;

  const kb::Schema& schema_;
  IndexWriter& index_;
  size_t most_kernels_ = 0;
  bool has_units_ = false;
  std::vector<Cells> encoded_rows_;
  std::set<std::string_view> key_texts_;
  GridCells choices_{0};
  std::map<Cells, uint64_t> choice_numbers_;
  std::unordered_map<const Choice*, uint64_t> known_choices_;
  GridCells kernels_{0};
  std::map<Kernel, uint64_t> kernel_references_;
};

uint64_t write_steps(const std::vector<kb::Step>& steps, IndexWriter& index) {
  const auto bits = [](int64_t number) { return static_cast<uint64_t>(number); };
  GridCells grid(layout::Steps::count);
  for (const kb::Step& step : steps) {
    if (step.bands.size() > kb::max_bands) {
      throw kb::Error(fmt::format("a try has {} bands of rounding, and the limit is {}",
                                  step.bands.size(), kb::max_bands));
    }
    GridCells bands(layout::Bands::count);
    for (const kb::Band& band : step.bands) {
      bands.add({band.column, bits(band.min), bits(band.max), band.guard_column,
                 bits(band.guard_min), static_cast<uint64_t>(band.action), bits(band.operand)});
    }
    grid.add({step.ignored, index.grid(bands)});
  }
  return index.grid(grid);
}

}  // namespace

uint64_t write_ops(const std::map<std::string, Op>& ops, IndexWriter& index) {
  GridCells grid(layout::Ops::count);
  for (const auto& [name, op] : ops) {
    GridCells tables(layout::Tables::count);
    const std::map<kb::Target, SortedTable> sorted = sort_tables(op);
    if (sorted.size() > kb::max_tables) {
      throw kb::Error(fmt::format("{} has tables for {} targets, and the limit is {}",
                                  kb::quote(name), sorted.size(), kb::max_tables));
    }
    for (const auto& [target, table] : sorted) {
      if (table.rows.size() > kb::max_table_rows) {
        throw kb::Error(fmt::format("{} has {} rows for {}, and the limit is {}", kb::quote(name),
                                    table.rows.size(), target.str(), kb::max_table_rows));
      }
      TableWriter(op.schema, index).write(target, table, tables);
    }
    GridCells key(layout::KeyColumns::count);
    for (const kb::KeyColumn& column : op.schema.key) {
      key.add({index.name(column.name), static_cast<uint64_t>(column.type)});
    }
    GridCells config(layout::Texts::count);
    for (const std::string& column : op.schema.config) config.add({index.name(column)});
    grid.add({index.text(name), index.grid(key), index.grid(config),
              write_steps(op.schema.steps, index), index.grid(tables)});
  }
  return index.grid(grid);
}

}  // namespace bundler
