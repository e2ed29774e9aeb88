#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include <kbundle/kbundle.h>

#include "loader/format/model/schema.h"
#include "loader/format/v1/index.h"
#include "loader/gpu/target.h"

namespace kb {

// A key as a table stores it: numbers as they are, and each text as its offset in the index.
using EncodedKey = std::array<int64_t, layout::max_key_columns>;

// The number in a value for a column of numbers. Throws if it is text that is no number.
int64_t key_number(const KeyColumn& column, const kb_value& value);

// A stored text as the API gives it: as a number, if it is exactly how that number is written.
kb_value to_value(std::string_view text);

// Its texts are followed by a NUL. An external kernel has no object and no symbol.
struct KernelRecord {
  std::string_view name;
  std::string_view object;
  std::string_view symbol;
  std::vector<std::pair<std::string_view, std::string_view>> settings;
  std::vector<std::string_view> unit_objects;  // empty unless it is a unit

  // A unit's objects, or else the one object, or for an external kernel none.
  std::span<const std::string_view> objects() const {
    if (!unit_objects.empty()) return unit_objects;
    return {&object, object.empty() ? 0U : 1U};
  }

  // Of the setting with that name, or past the last.
  size_t position_of(std::string_view setting) const;
};

// One op's rows for one target, read in place.
class Table {
 public:
  struct Hit {
    uint64_t row = 0;
    uint32_t tuned_cu_count = 0;
    bool exact = false;
    bool found = false;

    explicit operator bool() const { return found; }
  };

  Table(const Index& index, Schema schema, const Grid::Row& entry);

  const Schema& schema() const { return schema_; }
  const Target& target() const { return target_; }
  uint64_t size() const { return rows_.size(); }

  // Takes no lock and allocates nothing. `key` has one value for each key column.
  Hit find(const kb_value* key) const { return finder_(*this, key); }

  Grid::Row row(uint64_t row) const { return rows_[row]; }
  std::optional<kb_value> key_cell(uint64_t row, size_t column) const;  // nothing if it is blank
  std::vector<KeyCell> key(uint64_t row) const;
  std::string_view config_cell(uint64_t row, size_t column) const;
  std::optional<uint64_t> kernel_number(uint64_t row, size_t position) const;

  uint64_t kernel_count() const { return kernels_.size(); }
  KernelRecord kernel(uint64_t kernel) const;
  std::optional<uint64_t> default_kernel() const { return default_kernel_; }
  bool default_is_shared() const { return default_is_shared_; }

  // Throws unless the hash indexes give what a scan of the rows would.
  void verify_indexes() const;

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

  // With the size of the key known, its loops unroll. 0 stands for any size.
  template <size_t Columns>
  static Hit find_in(const Table& table, const kb_value* key);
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
  Schema schema_;
  Target target_;
  Grid rows_;
  Grid choices_;
  Grid kernels_;
  std::vector<KeyText> key_texts_;  // a hash table whose size is a power of two
  uint32_t text_columns_ = 0;       // a bit for each
  std::vector<Try> tries_;
  Hit (*finder_)(const Table&, const kb_value*) = nullptr;
  std::optional<uint64_t> default_kernel_;
  bool default_is_shared_;
};

// The target of an entry in a grid of targets or of tables.
Target read_target(const Grid::Row& entry);

}  // namespace kb
