#include "loader/format/v1/table.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <set>
#include <utility>

#include "support/checksum.h"

namespace kb::v1 {
namespace {

using layout::Rows;
using layout::Tables;

// A table that is read in place. A text in its EncodedKey is that text's offset in the index.
class GridTable : public Table {
 public:
  GridTable(const Index& index, const Schema& columns, const Grid::Row& entry);

  uint64_t size() const final { return rows_.size(); }
  std::optional<kb_value> key_cell(uint64_t row, size_t column) const final;
  std::string_view config_cell(uint64_t row, size_t column) const final;
  std::optional<uint64_t> kernel_number(uint64_t row, size_t position) const final;
  RowRecord row(uint64_t row) const final;
  uint64_t kernel_count() const final { return kernels_.size(); }
  KernelRecord kernel(uint64_t kernel) const final;
  std::optional<uint64_t> default_kernel() const final { return default_kernel_; }
  bool default_is_shared() const final { return default_is_shared_; }
  void verify_indexes() const final;

 protected:
  template <size_t Columns>
  Hit search(const kb_value* key) const;

 private:
  // Finds rows by the key columns that are neither ignored by a step nor blank in those rows.
  struct HashIndex {
    uint32_t columns;  // a bit for each
    uint64_t blanks;
    Grid slots;
  };
  struct Try {
    Step step;
    std::vector<HashIndex> indexes;
  };
  struct KeyText {
    std::string_view text;
    int64_t offset = -1;  // equal to no cell, but a step that ignores the column can find a row
  };

  template <size_t Columns>
  Hit probe(const HashIndex& index, const int64_t* key) const;

  uint64_t rank(uint64_t row) const;
  EncodedKey stored_key(uint64_t row) const;

  void read_key_texts(const Grid& texts);
  void read_tries(const Grid& hash_indexes);
  size_t text_slot(std::string_view text) const;
  int64_t encode(size_t column, const kb_value& value) const;
  std::optional<uint64_t> kernel_reference(uint64_t stored) const;

  const Index* index_;
  Grid rows_;
  Grid choices_;
  Grid kernels_;
  std::vector<KeyText> key_texts_;  // a hash table whose size is a power of two
  uint32_t text_columns_ = 0;       // a bit for each
  std::vector<Try> tries_;
  std::optional<uint64_t> default_kernel_;
  bool default_is_shared_;
};

// With the size of the key known, the loops of a search unroll. 0 stands for any size.
template <size_t Columns>
class SizedTable final : public GridTable {
 public:
  using GridTable::GridTable;
  Hit find(const kb_value* key) const override { return search<Columns>(key); }
};

GridTable::GridTable(const Index& index, const Schema& columns, const Grid::Row& entry)
    : Table(columns, read_target(entry)),
      index_(&index),
      rows_(entry.grid(Tables::rows, Rows::first_key + schema().key.size())),
      choices_(entry.grid(Tables::choices, schema().config.size())),
      kernels_(entry.grid(Tables::kernels, layout::Kernels::count)),
      default_kernel_(kernel_reference(entry[Tables::default_kernel])),
      default_is_shared_(entry[Tables::default_is_shared] != 0) {
  read_key_texts(entry.grid(Tables::key_texts, layout::Texts::count));
  read_tries(entry.grid(Tables::hash_indexes, layout::HashIndexes::count));
}

void GridTable::read_key_texts(const Grid& texts) {
  for (size_t column = 0; column < schema().key.size(); ++column) {
    if (schema().key[column].type == ColumnType::text) text_columns_ |= 1U << column;
  }
  key_texts_.resize(std::bit_ceil(2 * texts.size() + 1));
  for (const Grid::Row row : texts) {
    const std::string_view text = row.text(layout::Texts::text);
    key_texts_[text_slot(text)] = {text, row.number(layout::Texts::text)};
  }
}

void GridTable::read_tries(const Grid& hash_indexes) {
  using layout::HashIndexes;
  if (hash_indexes.size() > layout::max_hash_indexes) index_->damaged("too many hash indexes");
  const uint64_t all_columns = (uint64_t{1} << schema().key.size()) - 1;
  for (const Step& step : schema().steps) {
    Try& attempt = tries_.emplace_back(Try{step});
    for (const Grid::Row row : hash_indexes) {
      if (row[HashIndexes::ignored] != step.ignored) continue;
      const uint64_t columns = all_columns & ~(step.ignored | row[HashIndexes::blanks]);
      attempt.indexes.push_back({static_cast<uint32_t>(columns), row[HashIndexes::blanks],
                                 row.grid(HashIndexes::slots, 1)});
    }
  }
}

// The slot that holds the text, or else the empty one where it would go.
size_t GridTable::text_slot(std::string_view text) const {
  const size_t mask = key_texts_.size() - 1;
  size_t slot = checksum(text) & mask;
  while (key_texts_[slot].offset >= 0 && key_texts_[slot].text != text) slot = (slot + 1) & mask;
  return slot;
}

int64_t GridTable::encode(size_t column, const kb_value& value) const {
  if ((text_columns_ >> column & 1) == 0) return key_number(schema().key[column], value);
  if (value.text != nullptr) return key_texts_[text_slot(value.text)].offset;
  std::array<char, 24> digits{};
  std::to_chars(digits.begin(), digits.end(), value.number);
  return key_texts_[text_slot(digits.data())].offset;
}

template <size_t Columns>
[[gnu::always_inline]] inline Table::Hit GridTable::probe(const HashIndex& index,
                                                          const int64_t* key) const {
  const size_t columns = Columns != 0 ? Columns : schema().key.size();
  uint64_t hash = 0;
#pragma GCC unroll 4
  for (size_t column = 0; column < columns; ++column) {
    if ((index.columns >> column & 1) != 0) hash = layout::mix(hash, key[column]);
  }
  const uint64_t slots = index.slots.size();
  uint64_t slot = layout::first_slot(hash, slots);
  for (uint64_t left = slots; left > 0; --left, slot = slot + 1 == slots ? 0 : slot + 1) {
    const uint64_t value = index.slots[slot][0];
    if (value == 0) break;
    const uint64_t row = layout::slot_row(value);
    if (value != layout::slot_value(row, hash)) continue;
    const Grid::Row cells = rows_[row];
    bool equal = true;
#pragma GCC unroll 4
    for (size_t column = 0; column < columns; ++column) {
      if ((index.columns >> column & 1) != 0)
        equal &= cells.number(Rows::first_key + column) == key[column];
    }
    if (equal)
      return {.row = row,
              .tuned_cu_count = static_cast<uint32_t>(cells[Rows::tuned_cu_count]),
              .found = true};
  }
  return {};
}

template <size_t Columns>
[[gnu::always_inline]] inline Table::Hit GridTable::search(const kb_value* key) const {
  const size_t columns = Columns != 0 ? Columns : schema().key.size();
  EncodedKey given;
  EncodedKey tried;
#pragma GCC unroll 4
  for (size_t column = 0; column < columns; ++column) {
    const bool is_number = key[column].text == nullptr && (text_columns_ >> column & 1) == 0;
    tried[column] = given[column] = is_number ? key[column].number : encode(column, key[column]);
  }
  for (const auto& [step, indexes] : tries_) {
    Hit best;
    if (step.bands.empty() || step.round(given.data(), tried.data())) {
      for (const HashIndex& index : indexes) {
        const Hit hit = probe<Columns>(index, tried.data());
        if (!best || (hit && rank(hit.row) < rank(best.row))) best = hit;
      }
    }
    best.exact = step.ignored == 0;
    if (!step.bands.empty()) {
#pragma GCC unroll 4
      for (size_t column = 0; column < columns; ++column) {
        best.exact &= std::exchange(tried[column], given[column]) == given[column];
      }
    }
    if (best) return best;
  }
  return {};
}

[[gnu::noinline]] uint64_t GridTable::rank(uint64_t row) const { return rows_[row][Rows::rank]; }

EncodedKey GridTable::stored_key(uint64_t row) const {
  EncodedKey key{};
  for (size_t column = 0; column < schema().key.size(); ++column) {
    key[column] = rows_[row].number(Rows::first_key + column);
    const std::optional<kb_value> cell = key_cell(row, column);
    if (cell && encode(column, *cell) != key[column]) index_->damaged("a key's text is not listed");
  }
  return key;
}

void GridTable::verify_indexes() const {
  const auto require = [&](bool holds) {
    if (!holds) index_->damaged("a hash index disagrees with its rows");
  };
  std::set<uint32_t> seen;
  for (const auto& [step, indexes] : tries_) {
    if (!seen.insert(step.ignored).second) continue;
    for (const HashIndex& index : indexes) {
      for (const Grid::Row slot : index.slots) {
        require(slot[0] == 0 || rows_[layout::slot_row(slot[0])][Rows::blanks] == index.blanks);
      }
    }
    for (uint64_t row = 0; row < size(); ++row) {
      const auto index = std::ranges::find(indexes, rows_[row][Rows::blanks], &HashIndex::blanks);
      require(index != indexes.end());
      const Hit hit = probe<0>(*index, stored_key(row).data());
      require(hit && std::pair(rank(hit.row), hit.row) <= std::pair(rank(row), row));
    }
  }
}

std::optional<kb_value> GridTable::key_cell(uint64_t row, size_t column) const {
  const Grid::Row cells = rows_[row];
  if ((cells[Rows::blanks] >> column & 1) != 0) return std::nullopt;
  const size_t field = Rows::first_key + column;
  if (schema().key[column].type == ColumnType::text)
    return kb_value{std::to_address(cells.text(field).begin()), 0};
  return kb_value{nullptr, cells.number(field)};
}

std::string_view GridTable::config_cell(uint64_t row, size_t column) const {
  return choices_[rows_[row][Rows::choice]].text(column);
}

std::optional<uint64_t> GridTable::kernel_number(uint64_t row, size_t position) const {
  if (position >= choices_.column_count() - schema().config.size()) return std::nullopt;
  return kernel_reference(choices_[rows_[row][Rows::choice]][schema().config.size() + position]);
}

RowRecord GridTable::row(uint64_t row) const {
  const Grid::Row cells = rows_[row];
  return {.choice = cells[Rows::choice],
          .tuned_cu_count = cells.at_most(Rows::tuned_cu_count, max_cu_count),
          .is_shared = cells[Rows::is_shared] != 0,
          .rank = cells[Rows::rank]};
}

std::optional<uint64_t> GridTable::kernel_reference(uint64_t stored) const {
  if (stored == 0) return std::nullopt;
  if (stored > kernels_.size()) index_->damaged("a row names a kernel that its table lacks");
  return stored - 1;
}

KernelRecord GridTable::kernel(uint64_t kernel) const {
  using layout::Kernels;
  using layout::Settings;
  const Grid::Row row = kernels_[kernel];
  KernelRecord record = {row.text(Kernels::name), row.text(Kernels::object),
                         row.text(Kernels::symbol)};
  for (const Grid::Row setting : row.grid(Kernels::settings, Settings::count)) {
    record.settings.emplace_back(setting.text(Settings::name), setting.text(Settings::value));
  }
  if (kernels_.column_count() <= Kernels::objects) return record;
  for (const Grid::Row object : row.grid(Kernels::objects, layout::Texts::count)) {
    record.unit_objects.push_back(object.text(layout::Texts::text));
  }
  return record;
}

}  // namespace

Target read_target(const Grid::Row& entry) {
  return {entry.copy_of_text(layout::Targets::arch, max_arch_size),
          entry.at_most(layout::Targets::cu_count, max_cu_count)};
}

std::unique_ptr<Table> open_table(const Index& index, const Schema& schema,
                                  const Grid::Row& entry) {
  switch (schema.key.size()) {
    case 1:
      return std::make_unique<SizedTable<1>>(index, schema, entry);
    case 2:
      return std::make_unique<SizedTable<2>>(index, schema, entry);
    case 3:
      return std::make_unique<SizedTable<3>>(index, schema, entry);
    case 4:
      return std::make_unique<SizedTable<4>>(index, schema, entry);
    default:
      return std::make_unique<SizedTable<0>>(index, schema, entry);
  }
}

}  // namespace kb::v1
