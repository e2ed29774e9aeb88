#include "loader/format/v1/table.h"

#include <algorithm>
#include <bit>
#include <set>
#include <utility>

#include "support/checksum.h"
#include "support/error.h"
#include "support/text.h"

namespace kb {

using layout::Rows;
using layout::Tables;

int64_t key_number(const KeyColumn& column, const kb_value& value) {
  if (value.text == nullptr) return value.number;
  if (const auto number = parse_key_number(trim(value.text))) return *number;
  throw Error("the key column " + quote(column.name) + " takes " +
              (column.type == ColumnType::integer ? "an integer" : "true or false") + ", not " +
              quote(value.text));
}

kb_value to_value(std::string_view text) {
  const bool padded = (text.starts_with('0') && text.size() > 1) || text.starts_with("-0");
  if (const auto number = parse_integer<int64_t>(text); number && !padded)
    return {nullptr, *number};
  return {std::to_address(text.begin()), 0};
}

size_t KernelRecord::position_of(std::string_view setting) const {
  const auto is_it = [&](const auto& each) { return each.first == setting; };
  return std::ranges::find_if(settings, is_it) - settings.begin();
}

Target read_target(const Grid::Row& entry) {
  return {entry.copy_of_text(layout::Targets::arch, layout::max_arch_size),
          entry.at_most(layout::Targets::cu_count, max_cu_count)};
}

Table::Table(const Index& index, Schema schema, const Grid::Row& entry)
    : index_(&index),
      schema_(std::move(schema)),
      target_(read_target(entry)),
      rows_(entry.grid(Tables::rows, Rows::first_key + schema_.key.size())),
      choices_(entry.grid(Tables::choices, schema_.config.size())),
      kernels_(entry.grid(Tables::kernels, layout::Kernels::count)),
      default_kernel_(kernel_reference(entry[Tables::default_kernel])),
      default_is_shared_(entry[Tables::default_is_shared] != 0) {
  read_key_texts(entry.grid(Tables::key_texts, layout::Texts::count));
  read_tries(entry.grid(Tables::hash_indexes, layout::HashIndexes::count));
  constexpr std::array finders = {find_in<0>, find_in<1>, find_in<2>, find_in<3>, find_in<4>};
  finder_ = finders[schema_.key.size() < finders.size() ? schema_.key.size() : 0];
}

void Table::read_key_texts(const Grid& texts) {
  for (size_t column = 0; column < schema_.key.size(); ++column) {
    if (schema_.key[column].type == ColumnType::text) text_columns_ |= 1U << column;
  }
  key_texts_.resize(std::bit_ceil(2 * texts.size() + 1));
  for (const Grid::Row row : texts) {
    const std::string_view text = row.text(layout::Texts::text);
    key_texts_[text_slot(text)] = {text, row.number(layout::Texts::text)};
  }
}

void Table::read_tries(const Grid& hash_indexes) {
  using layout::HashIndexes;
  if (hash_indexes.size() > layout::max_hash_indexes) index_->damaged("too many hash indexes");
  const uint64_t all_columns = (uint64_t{1} << schema_.key.size()) - 1;
  for (const Step& step : schema_.steps) {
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
size_t Table::text_slot(std::string_view text) const {
  const size_t mask = key_texts_.size() - 1;
  size_t slot = checksum(text) & mask;
  while (key_texts_[slot].offset >= 0 && key_texts_[slot].text != text) slot = (slot + 1) & mask;
  return slot;
}

int64_t Table::encode(size_t column, const kb_value& value) const {
  if ((text_columns_ >> column & 1) == 0) return key_number(schema_.key[column], value);
  if (value.text != nullptr) return key_texts_[text_slot(value.text)].offset;
  std::array<char, 24> digits{};
  std::to_chars(digits.begin(), digits.end(), value.number);
  return key_texts_[text_slot(digits.data())].offset;
}

template <size_t Columns>
[[gnu::always_inline]] inline Table::Hit Table::probe(const HashIndex& index,
                                                      const int64_t* key) const {
  const size_t columns = Columns != 0 ? Columns : schema_.key.size();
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
Table::Hit Table::find_in(const Table& table, const kb_value* key) {
  const size_t columns = Columns != 0 ? Columns : table.schema_.key.size();
  EncodedKey given;
  EncodedKey tried;
#pragma GCC unroll 4
  for (size_t column = 0; column < columns; ++column) {
    const bool is_number = key[column].text == nullptr && (table.text_columns_ >> column & 1) == 0;
    tried[column] = given[column] =
        is_number ? key[column].number : table.encode(column, key[column]);
  }
  for (const auto& [step, indexes] : table.tries_) {
    Hit best;
    if (step.bands.empty() || step.round(given.data(), tried.data())) {
      for (const HashIndex& index : indexes) {
        const Hit hit = table.probe<Columns>(index, tried.data());
        if (!best || (hit && table.rank(hit.row) < table.rank(best.row))) best = hit;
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

[[gnu::noinline]] uint64_t Table::rank(uint64_t row) const { return rows_[row][Rows::rank]; }

EncodedKey Table::stored_key(uint64_t row) const {
  EncodedKey key{};
  for (size_t column = 0; column < schema_.key.size(); ++column) {
    key[column] = rows_[row].number(Rows::first_key + column);
    const std::optional<kb_value> cell = key_cell(row, column);
    if (cell && encode(column, *cell) != key[column]) index_->damaged("a key's text is not listed");
  }
  return key;
}

void Table::verify_indexes() const {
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

std::optional<kb_value> Table::key_cell(uint64_t row, size_t column) const {
  const Grid::Row cells = rows_[row];
  if ((cells[Rows::blanks] >> column & 1) != 0) return std::nullopt;
  const size_t field = Rows::first_key + column;
  if (schema_.key[column].type == ColumnType::text)
    return kb_value{std::to_address(cells.text(field).begin()), 0};
  return kb_value{nullptr, cells.number(field)};
}

std::vector<KeyCell> Table::key(uint64_t row) const {
  std::vector<KeyCell> cells(schema_.key.size());
  for (size_t column = 0; column < cells.size(); ++column) {
    const std::optional<kb_value> value = key_cell(row, column);
    if (value) cells[column] = value->text ? KeyCell(value->text) : KeyCell(value->number);
  }
  return cells;
}

std::string_view Table::config_cell(uint64_t row, size_t column) const {
  return choices_[rows_[row][Rows::choice]].text(column);
}

std::optional<uint64_t> Table::kernel_number(uint64_t row, size_t position) const {
  if (position >= choices_.column_count() - schema_.config.size()) return std::nullopt;
  return kernel_reference(choices_[rows_[row][Rows::choice]][schema_.config.size() + position]);
}

std::optional<uint64_t> Table::kernel_reference(uint64_t stored) const {
  if (stored == 0) return std::nullopt;
  if (stored > kernels_.size()) index_->damaged("a row names a kernel that its table lacks");
  return stored - 1;
}

KernelRecord Table::kernel(uint64_t kernel) const {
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

}  // namespace kb
