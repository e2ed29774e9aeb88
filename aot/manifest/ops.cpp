#include "aot/manifest/ops.h"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "aot/manifest/embedded.h"
#include "aot/manifest/fields.h"
#include "aot/manifest/providers.h"
#include "aot/manifest/rounding.h"
#include "aot/manifest/tune.h"
#include "support/text.h"

namespace aot {
namespace {

using Use = Pattern::Use;

constexpr size_t max_matrix_size = 1'000'000;

// The keys that only an op with tables may have.
constexpr auto table_keys = std::to_array<std::string_view>(
    {"key", "kernel_columns", "gfx_column", "cu_num_column", "time_column", "measurements",
     "spellings", "types", "defaults", "drop", "no_kernel", "ignore_columns", "optional_columns",
     "default_gfx", "gfx_of_cu_num", "allow_no_kernel", "blank_matches_any", "optional"});

TomlValue with_shared_keys(TomlValue op, std::span<const TomlValue> shared) {
  for (const TomlValue& entry : shared) {
    if (op.find(entry.name) == nullptr) op.children.push_back(entry);
  }
  return op;
}

Axis read_axis(const TomlValue& values) {
  using Kind = TomlValue::Kind;
  const auto are_all = [&](Kind kind) {
    return std::ranges::count(values.list(), kind, &TomlValue::kind) == std::ssize(values.list());
  };
  if (values.list().empty()) values.refuse("the axis " + kb::quote(values.name) + " has no values");
  Axis axis = {{values.name, are_all(Kind::integer)   ? kb::ColumnType::integer
                             : are_all(Kind::boolean) ? kb::ColumnType::boolean
                                                      : kb::ColumnType::text}};
  std::set<std::string> seen;
  for (const TomlValue& value : values.list()) {
    const std::string& text = value.any_scalar();
    if (!seen.insert(text).second) value.refuse(kb::quote(text) + " is listed twice");
    axis.values.push_back(axis.column.type == kb::ColumnType::text
                              ? kb::KeyCell(text)
                              : kb::KeyCell(*kb::parse_key_number(text)));
  }
  return axis;
}

void read_matrix(const TomlValue& fields, OpSpec& op) {
  size_t size = 1;
  for (const TomlValue& values : entries_in(fields, "matrix")) {
    size *= op.matrix.emplace_back(read_axis(values)).values.size();
    op.rules.key.push_back(values.name);
    if (size > max_matrix_size) {
      values.refuse(fmt::format("a matrix may have at most {} entries", max_matrix_size));
    }
  }
  for (const std::string_view key : table_keys) {
    if (const TomlValue* value = fields.find(key))
      value->refuse(fmt::format("{} goes with tables", key));
  }
}

kb::ColumnType read_type(const TomlValue& value) {
  if (value.text() == "integer") return kb::ColumnType::integer;
  if (value.text() == "boolean") return kb::ColumnType::capital_boolean;
  if (value.text() != "text") value.refuse(R"(a type is "integer", "boolean" or "text")");
  return kb::ColumnType::text;
}

const std::string& read_column(const TomlValue& value) {
  if (value.text().empty()) value.refuse(kb::quote(value.name) + " is empty");
  return value.text();
}

void read_default(const TomlValue& value, tuning::Rules& rules) {
  const bool is_by_arch = value.kind == TomlValue::Kind::table;
  rules.defaults[value.name] = is_by_arch ? "" : value.any_scalar();
  if (!is_by_arch) return;
  if (tuning::find_name(rules.key, value.name) == nullptr) {
    value.refuse("only a key column may have a default for each arch");
  }
  for (const TomlValue& cell : value.entries()) {
    if (kb::find_arch(cell.name) == nullptr) cell.refuse("unknown arch " + kb::quote(cell.name));
    rules.defaults_by_arch[value.name][cell.name] = cell.any_scalar();
  }
}

tuning::Rules read_rules(const TomlValue& own_fields) {
  static const TomlValue defaults =
      parse_toml(embedded_file("tuning/presets/defaults.toml"), "defaults.toml").get("every_op");
  const TomlValue fields = with_shared_keys(own_fields, defaults.entries());
  tuning::Rules rules = {
      .key = texts_in(fields, "key"),
      .kernel_columns = texts_in(fields.find("kernel") ? own_fields : fields, "kernel_columns"),
      .gfx_column = read_column(fields.get("gfx_column")),
      .cu_num_column = read_column(fields.get("cu_num_column")),
      .time_column = read_column(fields.get("time_column")),
      .measurements = texts_in(fields, "measurements"),
      .ignored_columns = texts_in(fields, "ignore_columns"),
      .optional_columns = texts_in(fields, "optional_columns"),
      .other_spellings = texts_in(fields, "spellings"),
      .no_kernel = texts_in(fields, "no_kernel"),
      .inherits_gfx_of_cu_num = own_fields.find("gfx_of_cu_num") == nullptr,
      .allows_no_kernel = flag_in(fields, "allow_no_kernel"),
      .blank_matches_any = flag_in(fields, "blank_matches_any")};
  rules.measurements.push_back(rules.time_column);
  for (const TomlValue& arch : entries_in(fields, "gfx_of_cu_num")) {
    const uint32_t count = kb::parse_integer<uint16_t>(arch.name).value_or(0);
    if (count == 0) arch.refuse(kb::quote(arch.name) + " is not a CU count");
    rules.gfx_of_cu_num[count] = read_arch(arch);
  }
  for (const TomlValue& type : entries_in(fields, "types")) {
    rules.types[type.name] = read_type(type);
    rules.mentioned.push_back(type.name);
  }
  for (const TomlValue& value : entries_in(fields, "defaults")) {
    read_default(value, rules);
    rules.mentioned.push_back(value.name);
  }
  for (const TomlValue& values : entries_in(fields, "drop")) {
    for (const TomlValue& cell : values.list())
      rules.drop[values.name].push_back(cell.any_scalar());
    rules.mentioned.push_back(values.name);
  }
  if (const TomlValue* arch = fields.find("default_gfx")) rules.default_gfx = read_arch(*arch);
  rules.shares_counts = std::ranges::count(texts_in(fields, "retry_without"), "cu_num") != 0;
  return rules;
}

std::vector<Mention> read_mentions(const TomlValue& fields) {
  std::vector<Mention> mentions;
  for (const char* key : {"types", "drop"}) {
    for (const TomlValue& entry : entries_in(fields, key))
      mentions.push_back({entry.place, key, entry.name});
  }
  for (const TomlValue& item : items_in(fields, "ignore_columns")) {
    mentions.push_back({item.place, item.name, item.text()});
  }
  return mentions;
}

void check_columns(const TomlValue& fields, const OpSpec& op) {
  const TomlValue* const key = fields.find(op.is_tuned ? "key" : "matrix");
  const TomlValue& mention = key != nullptr ? *key : fields;
  if (op.rules.key.size() > kb::max_key_columns) {
    mention.refuse(fmt::format("a key may have at most {} columns", kb::max_key_columns));
  }
  std::set<std::string> seen;
  for (const auto* names : {&op.rules.key, &op.rules.kernel_columns}) {
    for (const std::string& name : *names) {
      const std::string lower = kb::to_lower(name);
      if (lower == "gfx" || lower == "cu_num" || op.rules.is_target_column(name))
        mention.refuse(name + " is part of every key already");
      if (lower.empty() || !seen.insert(lower).second) {
        mention.refuse("the column " + kb::quote(name) + " has no name, or is named twice");
      }
    }
  }
}

// What is rounded, or decides how, must be a number.
void require_integers(const TomlValue& fields, OpSpec& op) {
  const auto require = [&](uint32_t column) {
    const std::string& name = op.rules.key[column];
    const kb::ColumnType type =
        op.is_tuned ? op.rules.types.try_emplace(name, kb::ColumnType::integer).first->second
                    : op.matrix[column].column.type;
    if (type != kb::ColumnType::integer) {
      fields.get("round").refuse("rounding needs integers in " + kb::quote(name));
    }
  };
  for (const kb::Step& step : op.steps) {
    for (const kb::Band& band : step.bands) {
      require(band.column);
      if (band.guard_min != kb::Band::lowest) require(band.guard_column);
    }
  }
}

// A warm-up needs no kernel's name, so its tables may be lists of shapes.
void allow_bare_shapes(const TomlValue& fields, OpSpec& op) {
  const auto takes_any_row = [](const Provider& provider) {
    return provider.kind == Provider::Kind::jit && !provider.match;
  };
  if (fields.find("kernel_columns") || op.providers.empty() ||
      !std::ranges::all_of(op.providers, takes_any_row))
    return;
  std::ranges::copy(op.rules.kernel_columns, std::back_inserter(op.rules.optional_columns));
  op.rules.allows_no_kernel = true;
}

}  // namespace

OpSpec read_op(const TomlValue& own_fields, const TomlValue& root) {
  const TomlValue fields = with_shared_keys(own_fields, entries_in(root, "every_op"));
  std::vector<std::string_view> keys = {"name",          "tables", "matrix",         "round",
                                        "retry_without", "kernel", "default_kernel", "provider",
                                        "unit_names",    "keep",   "keep_named_in",  "tune"};
  keys.insert(keys.end(), table_keys.begin(), table_keys.end());
  fields.allow_only(keys);
  OpSpec op = {.name = read_name(fields.get("name")),
               .place = fields.place,
               .tables = patterns_in(fields, "tables", Use::text, "op"),
               .is_tuned = fields.find("tables") != nullptr,
               .is_optional = flag_in(fields, "optional"),
               .kernel = pattern_in(fields, "kernel", Use::text),
               .unit_names = patterns_in(fields, "unit_names", Use::path, "kernel"),
               .keep = texts_in(fields, "keep"),
               .keep_named_in = texts_in(fields, "keep_named_in")};
  if (op.is_tuned && fields.find("matrix")) fields.refuse("an op has tables or a matrix, not both");
  if (op.is_tuned) {
    fields.get("key");  // required
    op.rules = read_rules(fields);
    op.mentions = read_mentions(fields);
  } else {
    read_matrix(fields, op);
  }
  if (!op.kernel.empty() && !op.rules.kernel_columns.empty()) {
    fields.get("kernel").refuse("an op has kernel or kernel_columns, not both");
  }
  check_columns(fields, op);
  op.steps = read_steps(fields, op.rules.key, root.find("rounding"));
  require_integers(fields, op);
  if (const TomlValue* name = fields.find("default_kernel")) {
    op.default_kernel = name->text();
    op.default_kernel_place = name->place;
  }

  std::vector<std::string>& mentioned = op.rules.mentioned;
  mentioned.insert(mentioned.end(), op.kernel.names().begin(), op.kernel.names().end());
  for (const TomlValue& entry : items_in(fields, "provider")) {
    const Provider& provider = op.providers.emplace_back(read_provider(entry, op.is_tuned));
    for (const Pattern* pattern : provider.patterns()) {
      std::ranges::copy_if(pattern->names(), std::back_inserter(mentioned),
                           [&](const std::string& name) { return !provider.has_group(name); });
    }
  }
  allow_bare_shapes(fields, op);
  if (const TomlValue* tune = fields.find("tune")) op.tune = read_tune(*tune, op);
  return op;
}

}  // namespace aot
