#include "aot/manifest/manifest.h"

#include <algorithm>

#include <fmt/core.h>
#include <re2/re2.h>

#include "aot/manifest/rounding.h"
#include "aot/manifest/toml.h"
#include "support/host/files.h"
#include "support/host/glob.h"
#include "support/host/identifier.h"
#include "support/text.h"

namespace aot {
namespace {

using Use = Pattern::Use;

constexpr size_t max_matrix_size = 1'000'000;

// Names of projects and ops go into file names.
std::string read_name(const TomlValue& value) {
  static const RE2 plain("[A-Za-z0-9_][A-Za-z0-9_.+-]{0,127}");
  if (!RE2::FullMatch(value.text(), plain)) {
    value.refuse(kb::quote(value.text()) +
                 " is not a plain name: up to 128 letters, digits and _.+-");
  }
  return value.text();
}

std::string read_arch(const TomlValue& value) {
  std::string arch = kb::to_lower(value.text());
  if (kb::find_arch(arch) == nullptr) value.refuse("unknown arch " + kb::quote(value.text()));
  return arch;
}

std::vector<std::string> texts_in(const TomlValue& table, std::string_view key) {
  const TomlValue* const value = table.find(key);
  return value != nullptr ? value->texts() : std::vector<std::string>();
}

std::span<const TomlValue> items_in(const TomlValue& table, std::string_view key) {
  const TomlValue* const value = table.find(key);
  return value != nullptr ? value->list() : std::span<const TomlValue>();
}

std::span<const TomlValue> entries_in(const TomlValue& table, std::string_view key) {
  const TomlValue* const value = table.find(key);
  return value != nullptr ? value->entries() : std::span<const TomlValue>();
}

bool flag_in(const TomlValue& table, std::string_view key) {
  const TomlValue* const value = table.find(key);
  return value != nullptr && value->boolean();
}

Pattern pattern_in(const TomlValue& table, std::string_view key, Use use) {
  const TomlValue* const value = table.find(key);
  if (value == nullptr) return {};
  if (value->text().empty()) value->refuse(kb::quote(key) + " is empty");
  return {value->text(), use, value->place};
}

// Where `only` is given, it is the one placeholder that has a value.
std::vector<Pattern> patterns_in(const TomlValue& table, std::string_view key, Use use,
                                 std::string_view only = "") {
  std::vector<Pattern> patterns;
  for (const TomlValue& item : items_in(table, key)) {
    for (const std::string& name : patterns.emplace_back(item.text(), use, item.place).names()) {
      if (!only.empty() && name != only) {
        item.refuse(fmt::format("{{{}}} means nothing here; only {{{}}} does", name, only));
      }
    }
  }
  return patterns;
}

std::map<std::string, Pattern> named_patterns_in(const TomlValue& table, std::string_view key,
                                                 Use use) {
  std::map<std::string, Pattern> patterns;
  for (const TomlValue& entry : entries_in(table, key)) {
    if (!kb::is_identifier(entry.name))
      entry.refuse(kb::quote(entry.name) + " is not a plain name");
    patterns[entry.name] = {entry.any_scalar(), use, entry.place};
  }
  return patterns;
}

const TomlValue* kind_key(const TomlValue& fields, Provider::Kind kind) {
  constexpr std::array keys = {"source", "unit", "command", "prebuilt", "external"};
  return fields.find(keys.at(static_cast<size_t>(kind)));
}

Provider::Kind read_kind(const TomlValue& fields) {
  using enum Provider::Kind;
  fields.allow_only({"match", "gfx", "map", "source", "unit", "instantiate", "defines", "flags",
                     "include_dirs", "command", "inputs", "prebuilt", "external", "symbol",
                     "settings"});
  std::vector<Provider::Kind> kinds;
  for (const Provider::Kind kind : {source, unit, command, prebuilt}) {
    if (kind_key(fields, kind) != nullptr) kinds.push_back(kind);
  }
  if (flag_in(fields, "external")) kinds.push_back(external);
  if (kinds.size() != 1) {
    fields.refuse(
        "a provider has exactly one of source, unit, prebuilt, command and external = true");
  }
  const Provider::Kind kind = kinds.front();
  const auto require = [&](const char* key, bool is_allowed, const char* owner) {
    const TomlValue* const value = fields.find(key);
    if (value && !is_allowed) value->refuse(fmt::format("{} goes with {}", key, owner));
  };
  require("instantiate", kind == source, "source");
  require("inputs", kind == command, "command");
  for (const char* key : {"defines", "flags", "include_dirs"}) {
    require(key, kind == source || kind == unit, "source or unit");
  }
  return kind;
}

std::vector<std::string> read_arches(const TomlValue& value) {
  std::vector<std::string> arches;
  for (const TomlValue& arch :
       value.kind == TomlValue::Kind::list ? value.list() : std::span(&value, 1)) {
    arches.push_back(kb::has_wildcards(arch.text()) ? kb::to_lower(arch.text()) : read_arch(arch));
  }
  if (arches.empty()) value.refuse("gfx names no arch");
  return arches;
}

Pattern::Maps read_maps(const TomlValue& fields, const Provider& provider) {
  Pattern::Maps maps;
  for (const TomlValue& map : entries_in(fields, "map")) {
    const auto uses_it = [&](const Pattern* pattern) {
      return std::ranges::count(pattern->names(), map.name) != 0;
    };
    if (std::ranges::none_of(provider.patterns(), uses_it)) {
      map.refuse(fmt::format("the provider has a map for {}, and no such placeholder",
                             kb::quote(map.name)));
    }
    if (map.entries().empty()) map.refuse("the map for " + kb::quote(map.name) + " is empty");
    for (const TomlValue& entry : map.entries()) {
      if (entry.kind == TomlValue::Kind::table) {
        entry.refuse("a cell with a dot goes in quotes, as in \"torch.float32\" = \"float\"");
      }
      maps[map.name][entry.name] = entry.any_scalar();
    }
  }
  return maps;
}

void require_output(const TomlValue& command, const std::vector<Pattern>& arguments,
                    std::string_view what) {
  const auto names_output = [](const Pattern& argument) {
    return std::ranges::count(argument.names(), "out") != 0;
  };
  if (std::ranges::none_of(arguments, names_output)) {
    command.refuse(fmt::format("the command has no {{out}}, the path of {}", what));
  }
}

// What fills the placeholders of an untuned op is the manifest's own, so it may be any code.
Provider read_provider(const TomlValue& fields, bool is_tuned) {
  const Use code = is_tuned ? Use::code : Use::text;
  const Provider::Kind kind = read_kind(fields);
  const bool has_path = kind != Provider::Kind::command && kind != Provider::Kind::external;
  Provider provider = {
      .kind = kind,
      .path = has_path ? pattern_in(fields, kind_key(fields, kind)->name, Use::path) : Pattern(),
      .instantiate = pattern_in(fields, "instantiate", code),
      .defines = named_patterns_in(fields, "defines", code),
      .flags = patterns_in(fields, "flags", code),
      .include_dirs = patterns_in(fields, "include_dirs", Use::path),
      .command = patterns_in(fields, "command", Use::argument),
      .inputs = patterns_in(fields, "inputs", Use::path),
      .symbol = pattern_in(fields, "symbol", Use::text),
      .settings = named_patterns_in(fields, "settings", Use::text)};
  if (const TomlValue* match = fields.find("match")) {
    provider.match = std::make_shared<RE2>(match->text(), RE2::Quiet);
    if (!provider.match->ok()) match->refuse("bad regular expression: " + provider.match->error());
  }
  if (const TomlValue* command = fields.find("command")) {
    require_output(*command, provider.command, "the object that it must write");
    provider.command.front() = {command->list().front().text(), Use::path, command->place};
  }
  if (const TomlValue* arches = fields.find("gfx")) provider.arches = read_arches(*arches);
  provider.maps = read_maps(fields, provider);
  return provider;
}

// Gives each {generated.NAME} in the value its folder. Only the `steps` may be named.
void place_generated(TomlValue& value, const std::vector<GenerateStep>& steps,
                     const std::map<std::string, std::string>& folders) {
  static const RE2 mention(R"(\{generated\.([^{}]*)\})");
  const std::string text = value.scalar;
  re2::StringPiece rest(text);
  for (std::string name; RE2::FindAndConsume(&rest, mention, &name);) {
    if (std::ranges::count(steps, name, &GenerateStep::name) == 0) {
      value.refuse("there is no earlier [[generate]] step named " + kb::quote(name));
    }
    if (const auto folder = folders.find(name); folder != folders.end()) {
      value.scalar = kb::replaced(value.scalar, "{generated." + name + "}", folder->second);
    }
  }
  for (TomlValue& child : value.children) place_generated(child, steps, folders);
}

std::vector<GenerateStep> read_generate_steps(const TomlValue& root,
                                              const std::map<std::string, std::string>& folders) {
  std::vector<GenerateStep> steps;
  for (TomlValue fields : items_in(root, "generate")) {
    fields.allow_only({"name", "command", "inputs"});
    place_generated(fields, steps, folders);
    GenerateStep step = {read_name(fields.get("name")), fields.place,
                         patterns_in(fields, "command", Use::text, "out"),
                         texts_in(fields, "inputs")};
    require_output(fields.get("command"), step.command, "the folder that it must write to");
    if (std::ranges::count(steps, step.name, &GenerateStep::name) != 0) {
      fields.refuse("there is a [[generate]] step " + kb::quote(step.name) + " already");
    }
    steps.push_back(std::move(step));
  }
  return steps;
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
  for (const char* key : {"key", "kernel_columns", "types", "defaults", "drop", "no_kernel",
                          "ignore_columns", "default_gfx", "blank_matches_any", "optional"}) {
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

tuning::Rules read_rules(const TomlValue& fields) {
  tuning::Rules rules = {.key = fields.get("key").texts(),
                         .kernel_columns = texts_in(fields, "kernel_columns"),
                         .ignored_columns = texts_in(fields, "ignore_columns"),
                         .no_kernel = texts_in(fields, "no_kernel"),
                         .blank_matches_any = flag_in(fields, "blank_matches_any")};
  if (!fields.find("kernel_columns") && !fields.find("kernel"))
    rules.kernel_columns = {"kernelName"};
  for (const TomlValue& type : entries_in(fields, "types")) {
    rules.types[type.name] = read_type(type);
    rules.spellings.push_back(type.name);
  }
  for (const TomlValue& value : entries_in(fields, "defaults")) {
    rules.defaults[value.name] = value.any_scalar();
    rules.spellings.push_back(value.name);
  }
  for (const TomlValue& values : entries_in(fields, "drop")) {
    rules.drop[values.name] = values.texts();
    rules.spellings.push_back(values.name);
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
      if (lower == "gfx" || lower == "cu_num")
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

OpSpec read_op(const TomlValue& fields, const TomlValue* rounding) {
  fields.allow_only({"name", "tables", "key", "matrix", "round", "retry_without", "kernel_columns",
                     "kernel", "default_kernel", "default_gfx", "types", "defaults", "drop",
                     "no_kernel", "ignore_columns", "blank_matches_any", "optional", "provider"});
  OpSpec op = {.name = read_name(fields.get("name")),
               .place = fields.place,
               .tables = patterns_in(fields, "tables", Use::text, "op"),
               .is_tuned = fields.find("tables") != nullptr,
               .is_optional = flag_in(fields, "optional"),
               .kernel = pattern_in(fields, "kernel", Use::text)};
  if (op.is_tuned && fields.find("matrix")) fields.refuse("an op has tables or a matrix, not both");
  if (op.is_tuned) {
    op.rules = read_rules(fields);
    op.mentions = read_mentions(fields);
  } else {
    read_matrix(fields, op);
  }
  if (!op.kernel.empty() && !op.rules.kernel_columns.empty()) {
    fields.get("kernel").refuse("an op has kernel or kernel_columns, not both");
  }
  check_columns(fields, op);
  op.steps = read_steps(fields, op.rules.key, rounding);
  require_integers(fields, op);
  if (const TomlValue* name = fields.find("default_kernel")) {
    op.default_kernel = name->text();
    op.default_kernel_place = name->place;
  }

  std::vector<std::string>& spellings = op.rules.spellings;
  spellings.insert(spellings.end(), op.kernel.names().begin(), op.kernel.names().end());
  for (const TomlValue& entry : items_in(fields, "provider")) {
    const Provider& provider = op.providers.emplace_back(read_provider(entry, op.is_tuned));
    for (const Pattern* pattern : provider.patterns()) {
      std::ranges::copy_if(pattern->names(), std::back_inserter(spellings),
                           [&](const std::string& name) { return !provider.has_group(name); });
    }
  }
  return op;
}

TomlValue with_shared_keys(TomlValue op, std::span<const TomlValue> shared) {
  for (const TomlValue& entry : shared) {
    if (op.find(entry.name) == nullptr) op.children.push_back(entry);
  }
  return op;
}

Profile read_profile(const TomlValue& fields) {
  fields.allow_only({"include", "exclude"});
  if (fields.name == "0") fields.refuse("profile 0 is always everything");
  Profile profile = {.exclude = texts_in(fields, "exclude")};
  if (const TomlValue* include = fields.find("include")) profile.include = include->texts();
  return profile;
}

void read_variant(const TomlValue& fields, std::set<kb::Variant>& variants) {
  fields.allow_only({"gfx", "folder", "chips"});
  const auto add = [&](uint32_t chip, const TomlValue& mention) {
    const kb::Variant variant = {read_arch(fields.get("gfx")), chip,
                                 read_name(fields.get("folder"))};
    for (const kb::Variant& other : variants) {
      if (other.arch == variant.arch && other.chip == chip) {
        mention.refuse("these chips have a folder already, " + kb::quote(other.folder));
      }
    }
    variants.insert(variant);
  };
  if (!fields.find("chips")) add(0, fields);
  for (const TomlValue& chip : items_in(fields, "chips")) {
    const uint32_t id = kb::parse_integer<uint16_t>(chip.text(), 16).value_or(0);
    if (id == 0) chip.refuse("a chip is a PCI device ID in hex, such as \"74a2\"");
    add(id, chip);
  }
}

}  // namespace

std::vector<const Pattern*> Provider::patterns() const {
  std::vector<const Pattern*> all = {&path, &instantiate, &symbol};
  for (const auto* list : {&flags, &include_dirs, &command, &inputs}) {
    for (const Pattern& pattern : *list) all.push_back(&pattern);
  }
  for (const auto* map : {&defines, &settings}) {
    for (const auto& [name, pattern] : *map) all.push_back(&pattern);
  }
  return all;
}

bool Provider::fits_arch(const std::string& arch) const {
  return arches.empty() || std::ranges::any_of(arches, [&](const std::string& glob) {
           return kb::glob_matches(glob, arch) || glob == kb::plain_arch(arch);
         });
}

bool Provider::has_group(const std::string& name) const {
  return match && match->NamedCapturingGroups().contains(name);
}

bool Profile::admits(const std::string& name) const {
  const auto fits = [&](const std::string& glob) { return kb::glob_matches(glob, name); };
  return std::ranges::any_of(include, fits) && std::ranges::none_of(exclude, fits);
}

Manifest parse_manifest(std::string_view bytes, const std::string& name,
                        kb::Diagnostics& diagnostics,
                        const std::map<std::string, std::string>& generated) {
  TomlValue root = parse_toml(bytes, name);
  root.allow_only({"name", "compile", "profiles", "objects", "variant", "rounding", "generate",
                   "every_op", "op"});
  const std::vector<GenerateStep> steps = read_generate_steps(root, generated);
  if (!steps.empty()) place_generated(root, steps, generated);
  Manifest manifest = {.name = read_name(root.get("name")),
                       .objects = patterns_in(root, "objects", Use::path, "gfx"),
                       .generate = steps};
  if (const TomlValue* compile = root.find("compile")) {
    compile->allow_only({"flags", "hip_flags", "cuda_flags", "include_dirs"});
    manifest.flags = texts_in(*compile, "flags");
    manifest.hip_flags = texts_in(*compile, "hip_flags");
    manifest.cuda_flags = texts_in(*compile, "cuda_flags");
    manifest.include_dirs = texts_in(*compile, "include_dirs");
  }
  for (const TomlValue& profile : entries_in(root, "profiles")) {
    manifest.profiles[profile.name] = read_profile(profile);
  }
  for (const TomlValue& variant : items_in(root, "variant"))
    read_variant(variant, manifest.variants);
  for (const TomlValue& rule : entries_in(root, "rounding")) {
    try {
      check_rounding_rule(rule);
    } catch (const kb::Error& error) {
      diagnostics.report(kb::Severity::error, error);
    }
  }

  std::map<std::string, std::string> places;
  for (const TomlValue& fields : items_in(root, "op")) {
    try {
      const OpSpec& op = manifest.ops.emplace_back(
          read_op(with_shared_keys(fields, entries_in(root, "every_op")), root.find("rounding")));
      if (const auto [first, is_new] = places.try_emplace(op.name, op.place); !is_new) {
        fields.refuse(fmt::format("there is an op '{}' already, at {}", op.name, first->second));
      }
    } catch (const kb::Error& error) {
      diagnostics.report(kb::Severity::error, error);
    }
  }
  diagnostics.checkpoint();
  if (manifest.ops.empty() && manifest.objects.empty()) root.refuse("the manifest has no [[op]]");
  return manifest;
}

}  // namespace aot
