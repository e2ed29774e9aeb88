#include "aot/manifest/providers.h"

#include <algorithm>

#include <fmt/core.h>
#include <re2/re2.h>

#include "aot/manifest/fields.h"
#include "support/host/files.h"
#include "support/host/glob.h"
#include "support/text.h"

namespace aot {
namespace {

using Use = Pattern::Use;

const TomlValue* kind_key(const TomlValue& fields, Provider::Kind kind) {
  constexpr std::array keys = {"source", "unit", "command", "jit", "prebuilt", "external"};
  return fields.find(keys.at(static_cast<size_t>(kind)));
}

Provider::Kind read_kind(const TomlValue& fields) {
  using enum Provider::Kind;
  fields.allow_only({"match", "gfx", "map", "source", "unit", "instantiate", "defines", "flags",
                     "include_dirs", "command", "inputs", "prebuilt", "external", "symbol",
                     "settings", "jit", "needs", "settings_from"});
  std::vector<Provider::Kind> kinds;
  for (const Provider::Kind kind : {source, unit, command, jit, prebuilt}) {
    if (kind_key(fields, kind) != nullptr) kinds.push_back(kind);
  }
  if (flag_in(fields, "external")) kinds.push_back(external);
  if (kinds.size() != 1) {
    fields.refuse(
        "a provider has exactly one of source, unit, prebuilt, command, jit and external = true");
  }
  const Provider::Kind kind = kinds.front();
  const auto require = [&](const char* key, bool is_allowed, const char* owner) {
    const TomlValue* const value = fields.find(key);
    if (value && !is_allowed) value->refuse(fmt::format("{} goes with {}", key, owner));
  };
  require("instantiate", kind == source, "source");
  require("inputs", kind == command || kind == jit, "command or jit");
  require("needs", kind == jit, "jit");
  require("symbol", kind != jit, "a provider whose rows have an object");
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

}  // namespace

std::vector<const Pattern*> Provider::patterns() const {
  std::vector<const Pattern*> all = {&path, &instantiate, &symbol, &settings_tables};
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

Provider read_provider(const TomlValue& fields, bool is_tuned) {
  const Use code = is_tuned ? Use::code : Use::text;
  const Provider::Kind kind = read_kind(fields);
  const bool has_path = kind == Provider::Kind::source || kind == Provider::Kind::unit ||
                        kind == Provider::Kind::prebuilt;
  const char* const command_key = kind == Provider::Kind::jit ? "jit" : "command";
  Provider provider = {
      .kind = kind,
      .path = has_path ? pattern_in(fields, kind_key(fields, kind)->name, Use::path) : Pattern(),
      .instantiate = pattern_in(fields, "instantiate", code),
      .defines = named_patterns_in(fields, "defines", code),
      .flags = patterns_in(fields, "flags", code),
      .include_dirs = patterns_in(fields, "include_dirs", Use::path),
      .command = patterns_in(fields, command_key, Use::argument),
      .inputs = patterns_in(fields, "inputs", Use::path),
      .needs = texts_in(fields, "needs"),
      .symbol = pattern_in(fields, "symbol", Use::text),
      .settings = named_patterns_in(fields, "settings", Use::text)};
  if (const TomlValue* match = fields.find("match")) {
    provider.match = std::make_shared<RE2>(match->text(), RE2::Quiet);
    if (!provider.match->ok()) match->refuse("bad regular expression: " + provider.match->error());
  }
  if (const TomlValue* command = fields.find(command_key)) {
    if (provider.command.empty() && kind == Provider::Kind::jit)
      command->refuse("the command is empty");
    if (kind == Provider::Kind::command)
      require_output(*command, provider.command, "the object that it must write");
    provider.command.front() = {command->list().front().text(), Use::path, command->place};
  }
  if (const TomlValue* from = fields.find("settings_from")) {
    from->allow_only({"tables", "key"});
    provider.settings_tables = {from->get("tables").text(), Use::path, from->place};
    provider.settings_key = from->get("key").text();
  }
  if (const TomlValue* arches = fields.find("gfx")) provider.arches = read_arches(*arches);
  provider.maps = read_maps(fields, provider);
  return provider;
}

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

}  // namespace aot
