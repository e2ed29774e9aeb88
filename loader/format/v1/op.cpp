#include "loader/format/v1/op.h"

#include "loader/format/v1/table.h"

namespace kb::v1 {
namespace {

Band read_band(const Index& index, const Grid::Row& row, const std::vector<KeyColumn>& key) {
  using Field = layout::Bands;
  if (key.empty()) index.damaged("an op with no key has rounding rules");
  const auto last_column = static_cast<uint32_t>(key.size() - 1);
  const Band band = {.column = row.at_most(Field::column, last_column),
                     .min = row.number(Field::min),
                     .max = row.number(Field::max),
                     .guard_column = row.at_most(Field::guard_column, last_column),
                     .guard_min = row.number(Field::guard_min),
                     .action = row.at_most(Field::action, Band::Action::replace),
                     .operand = row.number(Field::operand)};
  if (band.action == Band::Action::up_to_multiple && band.operand <= 0) {
    index.damaged("a rule rounds to a multiple that is not positive");
  }
  if (key[band.column].type == ColumnType::text) index.damaged("a rule rounds a text");
  return band;
}

Schema read_schema(const Index& index, const Grid::Row& op) {
  const Grid key = op.grid(layout::Ops::key_columns, layout::KeyColumns::count);
  const Grid config = op.grid(layout::Ops::config_columns, layout::Texts::count);
  const Grid steps = op.grid(layout::Ops::steps, layout::Steps::count);
  if (key.size() > max_key_columns || config.size() > layout::max_grid_columns ||
      steps.size() > max_steps) {
    index.damaged("an op has too many columns or rules");
  }

  Schema schema = {.steps = {}};
  for (const Grid::Row column : key) {
    schema.key.push_back({column.copy_of_text(layout::KeyColumns::name, max_name_size),
                          column.at_most(layout::KeyColumns::type, ColumnType::capital_boolean)});
  }
  for (const Grid::Row column : config)
    schema.config.push_back(column.copy_of_text(layout::Texts::text, max_name_size));
  for (const Grid::Row row : steps) {
    Step& step = schema.steps.emplace_back();
    step.ignored = row.at_most(layout::Steps::ignored, UINT32_MAX);
    const Grid bands = row.grid(layout::Steps::bands, layout::Bands::count);
    if (bands.size() > max_bands) index.damaged("an op has too many rules");
    for (const Grid::Row band : bands) step.bands.push_back(read_band(index, band, schema.key));
  }
  return schema;
}

class GridOp final : public OpEntry {
 public:
  GridOp(const Index& index, const Grid::Row& op)
      : index_(&index),
        schema_(read_schema(index, op)),
        tables_(op.grid(layout::Ops::tables, layout::Tables::count)) {
    if (tables_.size() > max_tables) index.damaged("an op has too many tables");
    for (const Grid::Row table : tables_) {
      Target target = read_target(table);
      if (!targets_.empty() && target <= targets_.back()) index.damaged("tables are out of order");
      targets_.push_back(std::move(target));
    }
  }

  const Schema& schema() const override { return schema_; }
  const std::vector<Target>& targets() const override { return targets_; }
  std::unique_ptr<Table> table(size_t position) const override {
    return open_table(*index_, schema_, tables_[position]);
  }

 private:
  const Index* index_;
  Schema schema_;
  Grid tables_;
  std::vector<Target> targets_;
};

}  // namespace

std::unique_ptr<OpEntry> open_op(const Index& index, const Grid::Row& op) {
  return std::make_unique<GridOp>(index, op);
}

}  // namespace kb::v1
