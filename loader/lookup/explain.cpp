#include "loader/lookup/explain.h"

#include <algorithm>

#include "support/text.h"

namespace kb {
namespace {

ShownKey show_key(const Schema& schema, std::span<const kb_value> key, const EncodedKey& numbers,
                  uint32_t ignored) {
  ShownKey shown;
  for (const KeyColumn& column : schema.key) {
    const size_t i = shown.size();
    if ((ignored >> i & 1) != 0) {
      shown.emplace_back("*");
    } else if (column.type == ColumnType::text && key[i].text != nullptr) {
      shown.emplace_back(key[i].text);
    } else {
      shown.push_back(column.show(numbers[i]));
    }
  }
  return shown;
}

EncodedKey numbers_of(const Schema& schema, std::span<const kb_value> key) {
  EncodedKey numbers{};
  for (size_t i = 0; i < key.size(); ++i) {
    const KeyColumn& column = schema.key[i];
    numbers[i] = column.type == ColumnType::text ? key[i].number : key_number(column, key[i]);
  }
  return numbers;
}

std::string outcome(const kb_row& row) {
  switch (row.match) {
    case KB_MATCH_EXACT:
      return "an exact row";
    case KB_MATCH_ROUNDED:
      return "a row, after rounding or a retry,";
    case KB_MATCH_BORROWED:
      return "a row, borrowed from " + ServedTable::of(row).table().target().str() + ",";
    case KB_MATCH_DEFAULT:
      return "only its default kernel";
    default:
      return "no row";
  }
}

std::string describe(const Explanation& facts, const std::string& op, const Schema& schema,
                     const ShownKey& asked) {
  const std::string target = facts.target.str();
  std::string text =
      op + " has " + outcome(facts.row) + " for " + describe_key(schema, asked) + " on " + target;
  for (const ShownKey& key : facts.tried) text += "\n  tried " + describe_key(schema, key);
  text += "\n  the bundle's targets are " + join(facts.bundle_targets, ", ");
  if (!facts.bundle_targets.contains(target)) text += ", and " + target + " is not among them";
  if (!facts.held_by.empty()) {
    text += "\n  the shape exists for " + join(facts.held_by, ", ", &Target::str);
  }
  return text;
}

}  // namespace

std::vector<ShownKey> keys_to_try(const Schema& schema, std::span<const kb_value> key) {
  const EncodedKey given = numbers_of(schema, key);
  std::vector<ShownKey> keys;
  for (const Step& step : schema.steps) {
    EncodedKey tried = given;
    if (!step.round(given.data(), tried.data())) continue;
    ShownKey shown = show_key(schema, key, tried, step.ignored);
    if (std::ranges::count(keys, shown) == 0) keys.push_back(std::move(shown));
  }
  return keys;
}

Explanation explain(const SearchPath& path, const std::string& op, const Schema& schema,
                    const Route& route, std::span<const kb_value> key) {
  Explanation facts = {.row = route.find(key.data()),
                       .target = route.gpu().target(),
                       .tried = keys_to_try(schema, key),
                       .bundle_targets = path.target_names()};
  for (const ServedTable& other : route.other_counts()) {
    const Table& table = other.table();
    if (table.find(key.data()) && std::ranges::count(facts.held_by, table.target()) == 0) {
      facts.held_by.push_back(table.target());
    }
  }
  facts.text = describe(facts, op, schema, show_key(schema, key, numbers_of(schema, key), 0));
  return facts;
}

}  // namespace kb
