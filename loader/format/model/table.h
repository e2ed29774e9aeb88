// An op's tables, as a reader of any version gives them.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include <kbundle/kbundle.h>

#include "loader/format/model/schema.h"
#include "loader/gpu/target.h"

namespace kb {

// The number in a value for a column of numbers. Throws if it is text that is no number.
int64_t key_number(const KeyColumn& column, const kb_value& value);

// A stored text as the API gives it: as a number, if it is exactly how that number is written.
kb_value to_value(std::string_view text);

// The symbol of a unit that has several kernels, and none that stands for it.
constexpr std::string_view several_kernels = "*";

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

struct RowRecord {
  uint64_t choice = 0;  // rows with the same have the same configuration cells and kernels
  uint32_t tuned_cu_count = 0;
  bool is_shared = false;
  uint64_t rank = 0;
};

// One op's rows for one target. Thread-safe, and any call may throw KB_DAMAGED.
class Table {
 public:
  struct Hit {
    uint64_t row = 0;
    uint32_t tuned_cu_count = 0;
    bool exact = false;
    bool found = false;

    explicit operator bool() const { return found; }
  };

  Table(Schema schema, Target target) : schema_(std::move(schema)), target_(std::move(target)) {}
  virtual ~Table() = default;

  const Schema& schema() const { return schema_; }
  const Target& target() const { return target_; }
  virtual uint64_t size() const = 0;

  // Takes no lock and allocates nothing, nor do the three calls for a row's cells and kernels.
  // `key` has one value for each key column.
  virtual Hit find(const kb_value* key) const = 0;
  virtual std::optional<kb_value> key_cell(uint64_t row, size_t column) const = 0;  // unless blank
  virtual std::string_view config_cell(uint64_t row, size_t column) const = 0;
  virtual std::optional<uint64_t> kernel_number(uint64_t row, size_t position) const = 0;

  virtual RowRecord row(uint64_t row) const = 0;
  std::vector<KeyCell> key(uint64_t row) const;

  virtual uint64_t kernel_count() const = 0;
  virtual KernelRecord kernel(uint64_t kernel) const = 0;
  virtual std::optional<uint64_t> default_kernel() const = 0;
  virtual bool default_is_shared() const = 0;

  // Throws unless find() gives what a scan of the rows would.
  virtual void verify_indexes() const = 0;

 private:
  Schema schema_;
  Target target_;
};

// An op's rules, and its tables: one for each target, and one with a CU count of 0 for the other
// counts of each arch. A table that would be empty is left out.
class OpEntry {
 public:
  virtual ~OpEntry() = default;

  virtual const Schema& schema() const = 0;
  virtual const std::vector<Target>& targets() const = 0;           // of its tables, sorted
  virtual std::unique_ptr<Table> table(size_t position) const = 0;  // it may outlive this entry
};

}  // namespace kb
