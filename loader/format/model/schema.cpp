#include "loader/format/model/schema.h"

#include "support/text.h"

namespace kb {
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

}  // namespace

std::string KeyColumn::show(int64_t number) const {
  if (number == 0 || number == 1) {
    if (type == ColumnType::boolean) return number == 1 ? "true" : "false";
    if (type == ColumnType::capital_boolean) return number == 1 ? "True" : "False";
  }
  return std::to_string(number);
}

std::optional<int64_t> parse_key_number(std::string_view text) {
  if (const auto plain = parse_integer<int64_t>(text)) return plain;
  if (equal_ignoring_case(text, "true")) return 1;
  if (equal_ignoring_case(text, "false")) return 0;
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  const size_t point = text.find('.');
  if (point != std::string_view::npos && text.find_first_not_of('0', point + 1) != text.npos) {
    return std::nullopt;
  }
  return parse_integer<int64_t>(text.substr(0, point));
}

std::string show_cell(const KeyColumn& column, const KeyCell& cell) {
  if (const auto* number = std::get_if<int64_t>(&cell)) return column.show(*number);
  const auto* text = std::get_if<std::string>(&cell);
  return text != nullptr ? *text : "";
}

size_t Schema::position_of(std::string_view column) const {
  const auto is_it = [&](std::string_view name) { return equal_ignoring_case(name, column); };
  const auto in_key = std::ranges::find_if(key, is_it, &KeyColumn::name);
  if (in_key != key.end()) return in_key - key.begin();
  return key.size() + (std::ranges::find_if(config, is_it) - config.begin());
}

std::string describe_key(const Schema& schema, const ShownKey& key) {
  size_t column = 0;
  return join(key, " ",
              [&](const std::string& cell) { return schema.key[column++].name + "=" + cell; });
}

std::string describe_key(const Schema& schema, const std::vector<KeyCell>& key) {
  ShownKey shown(key.size());
  std::ranges::transform(schema.key, key, shown.begin(), show_cell);
  return describe_key(schema, shown);
}

Schema read_schema(const Index& index, const Grid::Row& op) {
  const Grid key = op.grid(layout::Ops::key_columns, layout::KeyColumns::count);
  const Grid config = op.grid(layout::Ops::config_columns, layout::Texts::count);
  const Grid steps = op.grid(layout::Ops::steps, layout::Steps::count);
  if (key.size() > layout::max_key_columns || config.size() > layout::max_grid_columns ||
      steps.size() > layout::max_steps) {
    index.damaged("an op has too many columns or rules");
  }

  Schema schema = {.steps = {}};
  for (const Grid::Row column : key) {
    schema.key.push_back({column.copy_of_text(layout::KeyColumns::name, layout::max_name_size),
                          column.at_most(layout::KeyColumns::type, ColumnType::capital_boolean)});
  }
  for (const Grid::Row column : config)
    schema.config.push_back(column.copy_of_text(layout::Texts::text, layout::max_name_size));
  for (const Grid::Row row : steps) {
    Step& step = schema.steps.emplace_back();
    step.ignored = row.at_most(layout::Steps::ignored, UINT32_MAX);
    const Grid bands = row.grid(layout::Steps::bands, layout::Bands::count);
    if (bands.size() > layout::max_bands) index.damaged("an op has too many rules");
    for (const Grid::Row band : bands) step.bands.push_back(read_band(index, band, schema.key));
  }
  return schema;
}

}  // namespace kb
