#include "loader/lookup/explain.h"

#include <algorithm>

#include "support/error.h"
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

// Where a row fits a tried key but for one text, such as an activation: that row's text.
std::string other_texts(const Schema& schema, const Route& route, std::span<const ShownKey> tried) {
  constexpr size_t most_shown = 8;
  if (std::ranges::count(schema.key, ColumnType::text, &KeyColumn::type) == 0) return "";
  std::set<std::string> found;
  for (const ServedTable& served : route.own_tables()) {
    const Table& table = served.table();
    for (uint64_t row = 0; row < table.size() && found.size() < most_shown; ++row) {
      const std::vector<KeyCell> cells = table.key(row);
      for (const ShownKey& key : tried) {
        std::vector<size_t> differing;
        for (size_t i = 0; i < key.size() && differing.size() < 2; ++i) {
          const std::string cell = show_cell(schema.key[i], cells[i]);
          if (!cell.empty() && key[i] != "*" && key[i] != cell) differing.push_back(i);
        }
        if (differing.size() != 1) continue;
        if (const auto* text = std::get_if<std::string>(&cells[differing[0]])) {
          found.insert(schema.key[differing[0]].name + "=" + printable(*text));
        }
      }
    }
  }
  return found.empty() ? "" : "\n  the shape has a row only with " + join(found, " or ");
}

// The distinct keys that a lookup tries, in order.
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

std::optional<FeatureConflict> first_conflict(const Route& route, const kb_value* key,
                                              kb_match match) {
  for (const ServedTable& served : route.own_tables()) {
    const Table::Hit hit = served.table().find(key);
    if (!hit) continue;
    const FeatureConflict* const conflict = served.conflict_of_row(hit.row);
    return conflict != nullptr ? std::optional(*conflict) : std::nullopt;
  }
  for (const ServedTable& served : route.own_tables()) {
    const FeatureConflict* const conflict = served.conflict_of_default();
    if (conflict != nullptr && match == KB_MATCH_NONE) return *conflict;
  }
  return std::nullopt;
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
  std::vector<std::string> lines = {op + " has " + outcome(facts.row) + " for " +
                                    describe_key(schema, asked) + " on " + target};
  for (const ShownKey& key : facts.tried) lines.push_back("tried " + describe_key(schema, key));
  if (facts.conflict) lines.push_back("passed over a kernel, since " + facts.conflict->str());
  lines.push_back("the bundle's targets are " + join(facts.bundle_targets, ", "));
  if (!facts.bundle_targets.contains(target))
    lines.back() += ", and " + target + " is not among them";
  if (!facts.held_by.empty()) {
    lines.push_back("the shape exists for " + join(facts.held_by, ", ", &Target::str));
  }
  return join(lines, "\n  ", printable);
}

}  // namespace

std::optional<ShownKey> key_to_tune(const Schema& schema, std::span<const kb_value> key) {
  const EncodedKey given = numbers_of(schema, key);
  for (const Step& step : schema.steps) {
    EncodedKey tried = given;
    if (step.round(given.data(), tried.data())) return show_key(schema, key, tried, 0);
  }
  return std::nullopt;
}

Explanation explain(const SearchPath& path, const std::string& op, const Schema& schema,
                    const Route& route, std::span<const kb_value> key) {
  Explanation facts = {.row = route.find(key.data()),
                       .target = route.gpu().target(),
                       .tried = keys_to_try(schema, key),
                       .bundle_targets = path.target_names()};
  facts.conflict = first_conflict(route, key.data(), facts.row.match);
  for (const ServedTable& other : route.other_counts()) {
    const Table& table = other.table();
    const Table::Hit hit = table.find(key.data());
    if (hit && other.serves(hit.row) && std::ranges::count(facts.held_by, table.target()) == 0) {
      facts.held_by.push_back(table.target());
    }
  }
  facts.text = describe(facts, op, schema, show_key(schema, key, numbers_of(schema, key), 0));
  const bool misses = facts.row.match == KB_MATCH_NONE || facts.row.match == KB_MATCH_DEFAULT;
  if (misses && facts.held_by.empty()) {
    facts.text += other_texts(schema, route, facts.tried);
  }
  return facts;
}

}  // namespace kb
