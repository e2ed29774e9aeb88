#include "loader/format/model/schema.h"

#include "support/text.h"

namespace kb {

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

}  // namespace kb
