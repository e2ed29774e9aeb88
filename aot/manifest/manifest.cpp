#include "aot/manifest/manifest.h"

#include <algorithm>

#include <fmt/core.h>

#include "aot/manifest/fields.h"
#include "aot/manifest/folders.h"
#include "aot/manifest/ops.h"
#include "aot/manifest/providers.h"
#include "aot/manifest/rounding.h"
#include "support/host/glob.h"
#include "support/text.h"

namespace aot {
namespace {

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

bool Profile::admits(const std::string& name) const {
  const auto fits = [&](const std::string& glob) { return kb::glob_matches(glob, name); };
  return std::ranges::any_of(include, fits) && std::ranges::none_of(exclude, fits);
}

Manifest parse_manifest(std::string_view bytes, const std::string& name,
                        const std::filesystem::path& root_folder, kb::Diagnostics& diagnostics,
                        const std::map<std::string, std::string>& generated) {
  TomlValue root = parse_toml(bytes, name);
  root.allow_only({"name", "compile", "profiles", "objects", "variant", "rounding", "generate",
                   "folders", "every_op", "op"});
  place_folders(root, root_folder, diagnostics);
  const std::vector<GenerateStep> steps = read_generate_steps(root, generated);
  if (!steps.empty()) place_generated(root, steps, generated);
  Manifest manifest = {.name = read_name(root.get("name")),
                       .objects = patterns_in(root, "objects", Pattern::Use::path, "gfx"),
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
      const OpSpec& op = manifest.ops.emplace_back(read_op(fields, root));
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
