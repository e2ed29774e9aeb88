#include "aot/report/coverage.h"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "support/text.h"
#include "tuning/csv/cells.h"
#include "tuning/csv/csv.h"
#include "tuning/tables/row_target.h"

namespace aot {
namespace {

using Key = std::vector<kb::KeyCell>;

// The loader's view of one op on one target. Its arch may be one that the bundle lacks.
class Served {
 public:
  Served(kb::Bundle& bundle, const std::string& op, const kb::Target& target) {
    try {
      route_.emplace(bundle.path(), bundle.modules(), op, kb::Gpu{{target.arch}, target.cu_count},
                     false);
    } catch (const kb::Error& error) {
      if (error.status() != KB_UNSUPPORTED_DEVICE) throw;
    }
  }

  const kb::Table* table() const {
    return route_ && !route_->own_tables().empty() ? &route_->own_tables().front().table()
                                                   : nullptr;
  }

  kb_match match(const Key& key) const {
    std::vector<kb_value> values;
    for (const kb::KeyCell& cell : key) {
      const auto* const text = std::get_if<std::string>(&cell);
      const auto* const number = std::get_if<int64_t>(&cell);
      values.push_back({text ? text->c_str() : nullptr, number ? *number : 0});
    }
    return route_ ? route_->find(values.data()).match : KB_MATCH_NONE;
  }

  bool has_row_for(const Key& key) const {
    const kb_match found = match(key);
    return found == KB_MATCH_EXACT || found == KB_MATCH_ROUNDED;
  }

  std::vector<Key> keys() const {
    std::vector<Key> keys(table() ? table()->size() : 0);
    for (size_t row = 0; row < keys.size(); ++row) keys[row] = table()->key(row);
    return keys;
  }

 private:
  std::optional<kb::Route> route_;
};

// What a step rounds 1 to `limit` to. Nothing if it skips a value, or makes too many to list.
std::optional<std::set<int64_t>> buckets_of(const kb::Step& step, kb::EncodedKey given,
                                            uint32_t column, int64_t limit) {
  constexpr size_t most_buckets = 256;
  std::set<int64_t> buckets;
  for (int64_t value = 1; value <= limit;) {
    given[column] = value;
    kb::EncodedKey tried = given;
    if (!step.round(given.data(), tried.data()) || buckets.size() == most_buckets) return {};
    buckets.insert(tried[column]);
    // Past a value that is rounded down, nothing changes until another band starts.
    int64_t last = tried[column] >= value ? tried[column] : limit;
    for (const kb::Band& band : step.bands) {
      if (band.column == column && band.max >= value) last = std::min(last, band.max);
      if (band.column == column && band.min > value) last = std::min(last, band.min - 1);
    }
    if (last >= limit) break;
    value = last + 1;
  }
  return buckets;
}

// The coarsest rounding, up to the family's largest row or the largest value that the rules name.
std::set<int64_t> coarsest_buckets(const kb::Schema& schema, const Key& family, uint32_t column,
                                   int64_t limit) {
  kb::EncodedKey given{};
  for (size_t i = 0; i < family.size(); ++i) {
    if (const auto* number = std::get_if<int64_t>(&family[i])) given[i] = *number;
  }
  for (const kb::Step& step : schema.steps) {
    for (const kb::Band& band : step.bands) {
      if (band.column == column) limit = std::max(limit, band.operand);
    }
  }
  std::set<int64_t> coarsest;
  for (const kb::Step& step : schema.steps) {
    const auto buckets = buckets_of(step, given, column, limit);
    if (buckets && (coarsest.empty() || buckets->size() < coarsest.size())) coarsest = *buckets;
  }
  return coarsest;
}

std::optional<uint32_t> rounded_column(const kb::Schema& schema) {
  for (const kb::Step& step : schema.steps) {
    if (!step.bands.empty()) return step.bands.front().column;
  }
  return std::nullopt;
}

void find_gaps(const Served& served, const kb::Schema& schema, uint32_t column,
               TableCoverage& table) {
  std::map<Key, int64_t> largest_by_family;
  for (Key key : served.keys()) {
    const auto* const number = std::get_if<int64_t>(&key[column]);
    const int64_t value = number ? *number : 0;
    key[column].emplace<std::monostate>();
    int64_t& largest = largest_by_family[key];
    largest = std::max(largest, value);
  }
  for (const auto& [family, largest] : largest_by_family) {
    Key key = family;
    std::vector<int64_t> missing;
    for (const int64_t bucket : coarsest_buckets(schema, family, column, largest)) {
      key[column] = bucket;
      ++table.buckets[bucket].families;
      if (served.has_row_for(key)) {
        ++table.buckets[bucket].covered;
      } else {
        missing.push_back(bucket);
      }
    }
    if (missing.empty()) continue;
    Gap& gap = table.gaps.emplace_back(Gap{.buckets = missing});
    for (size_t i = 0; i < key.size(); ++i) {
      if (i != column) gap.family.push_back(show_cell(schema.key[i], key[i]));
    }
  }
}

TableCoverage measure_table(const kb::Table& table, const kb::Target& target,
                            const ObjectSize& size_of) {
  TableCoverage coverage = {.rows = table.size(),
                            .has_default = table.default_kernel().has_value()};
  std::map<std::string_view, bool> is_external_by_name;
  std::set<std::string> objects;
  for (uint64_t number = 0; number < table.kernel_count(); ++number) {
    const kb::KernelRecord kernel = table.kernel(number);
    is_external_by_name[kernel.name] = kernel.object.empty();
    for (const std::string_view object : kernel.objects()) objects.emplace(object);
  }
  coverage.kernels = is_external_by_name.size();
  for (const auto& [name, is_external] : is_external_by_name)
    coverage.external_kernels += is_external ? 1 : 0;
  for (const std::string& object : objects) {
    const std::optional<uint64_t> size = size_of(target, object);
    coverage.bytes = size && coverage.bytes ? std::optional(*coverage.bytes + *size) : std::nullopt;
  }
  return coverage;
}

std::vector<Served> serve(kb::Bundle& bundle, const std::string& op,
                          const std::vector<kb::Target>& targets) {
  std::vector<Served> served;
  served.reserve(targets.size());
  for (const kb::Target& target : targets) served.emplace_back(bundle, op, target);
  return served;
}

// An empty arch or a count of 0 stands for any.
kb::Target target_of(const tuning::Csv& csv, const tuning::Csv::Record& record) {
  const auto cell = [&](const char* column) {
    const std::optional<size_t> position = csv.find_column(column);
    return position ? csv.cells(record)[*position] : "";
  };
  kb::Target target;
  if (tuning::names_arch(cell("gfx")))
    target.arch = tuning::arch_of_row(cell("gfx"), 0, {.gfx_column = "gfx"});
  if (tuning::is_missing(cell("cu_num"))) return target;
  const int64_t count = std::get<int64_t>(
      tuning::CellReader().key(cell("cu_num"), "cu_num", kb::ColumnType::integer));
  if (count < 0 || count > UINT16_MAX) throw kb::Error("cu_num is not a count of CUs");
  target.cu_count = count;
  return target;
}

void add_shapes_of_op(OpCoverage& op, const Coverage& coverage, kb::Bundle& bundle,
                      const tuning::Csv& csv, kb::Diagnostics& diagnostics) {
  const std::vector<Served> served = serve(bundle, op.name, coverage.targets);
  std::map<kb::Target, Served> named;
  const tuning::CellReader reader(csv, {});
  for (const tuning::Csv::Record& record : csv.records()) {
    CoveredShape shape = {csv.place(record.line)};
    Key key;
    try {
      if (coverage.reads_targets) shape.target = target_of(csv, record);
      for (const kb::KeyColumn& column : op.schema.key) {
        const std::string_view cell = csv.cells(record)[*csv.find_column(column.name)];
        if (cell.empty()) throw kb::Error(fmt::format("the key column {} is empty", column.name));
        if (const std::string why = reader.ambiguity(cell, column.name, column.type);
            !why.empty()) {
          diagnostics.strict_warning(shape.place, why);
        }
        shape.key.push_back(
            show_cell(column, key.emplace_back(reader.key(cell, column.name, column.type))));
      }
    } catch (const kb::Error& error) {
      diagnostics.error(shape.place, error.what());
      continue;
    }
    for (const Served& target : served) shape.matches.push_back(target.match(key));
    if (!shape.target.arch.empty() && shape.target.cu_count != 0) {
      shape.own_match =
          named.try_emplace(shape.target, bundle, op.name, shape.target).first->second.match(key);
    }
    op.shapes.push_back(std::move(shape));
  }
}

}  // namespace

size_t OpCoverage::count_shapes(size_t target, kb_match match) const {
  return std::ranges::count(shapes, match,
                            [&](const CoveredShape& shape) { return shape.matches[target]; });
}

Coverage measure_coverage(kb::Bundle& bundle, const std::vector<std::string>& ops,
                          const std::vector<kb::Target>& targets, const ObjectSize& size_of) {
  Coverage coverage = {std::string(bundle.path().files().front()->project()), targets};
  for (const std::string& name : ops) {
    OpCoverage op = {name, bundle.path().find_schema(name)};
    const std::optional<uint32_t> column = rounded_column(op.schema);
    if (column) {
      op.rounded_column = op.schema.key[*column].name;
      op.family_schema.key = op.schema.key;
      op.family_schema.key.erase(op.family_schema.key.begin() + *column);
    }
    const std::vector<Served> served = serve(bundle, name, targets);
    std::set<Key> all_keys;
    for (const Served& target : served) {
      std::ranges::move(target.keys(), std::inserter(all_keys, all_keys.end()));
    }
    for (size_t i = 0; i < targets.size(); ++i) {
      const kb::Table* const stored = served[i].table();
      TableCoverage table = stored ? measure_table(*stored, targets[i], size_of) : TableCoverage();
      if (column) find_gaps(served[i], op.schema, *column, table);
      const std::vector<Key> own = served[i].keys();
      table.tuned_only_elsewhere = std::ranges::count_if(all_keys, [&](const Key& key) {
        return !std::ranges::binary_search(own, key) && !served[i].has_row_for(key);
      });
      op.tables.push_back(std::move(table));
    }
    coverage.ops.push_back(std::move(op));
  }
  return coverage;
}

void add_shapes(Coverage& coverage, kb::Bundle& bundle, const std::string& path,
                kb::Diagnostics& diagnostics) {
  const std::string bytes = tuning::read_table_bytes(path);
  kb::Error refusal(path, "no op has a key to look up");
  std::optional<ptrdiff_t> nearest;  // the columns of its key that the file has, less the others
  bool fits_an_op = false;
  for (OpCoverage& op : coverage.ops) {
    std::vector<std::string> columns(op.schema.key.size());
    std::ranges::transform(op.schema.key, columns.begin(), &kb::KeyColumn::name);
    if (columns.empty()) continue;
    try {
      const tuning::Csv csv(bytes, path, columns, diagnostics);
      csv.warn_of_shifted_cells(diagnostics);
      add_shapes_of_op(op, coverage, bundle, csv, diagnostics);
      fits_an_op = true;
    } catch (const kb::Error& error) {
      if (error.status() != KB_INVALID_ARGUMENT) throw;
      const auto missing = static_cast<ptrdiff_t>(tuning::Csv::count_missing(bytes, path, columns));
      if (missing == 0) throw;  // the op is the right one, and the file is at fault
      if (const ptrdiff_t nearness = std::ssize(columns) - 2 * missing; nearness > nearest) {
        nearest = nearness;
        refusal = {std::string(error.place()), fmt::format("for {}, {}", op.name, error.cause())};
      }
    }
  }
  if (!fits_an_op) throw kb::Error(refusal);
}

}  // namespace aot
