#include "aot/manifest/folders.h"

#include <algorithm>

#include <fmt/core.h>

#include "aot/manifest/fields.h"
#include "support/host/files.h"
#include "support/text.h"

namespace aot {
namespace {

void replace_all(TomlValue& value, const std::string& placeholder, const std::string& path) {
  value.scalar = kb::replaced(value.scalar, placeholder, path);
  for (TomlValue& child : value.children) replace_all(child, placeholder, path);
}

const TomlValue* find_mention(const TomlValue& value, std::string_view text) {
  if (value.scalar.find(text) != std::string::npos) return &value;
  for (const TomlValue& child : value.children) {
    if (const TomlValue* found = find_mention(child, text)) return found;
  }
  return nullptr;
}

void leave_out_users(TomlValue& value, const std::string& placeholder) {
  if (value.kind == TomlValue::Kind::list &&
      (value.name == "objects" || value.name == "tables" || value.name == "provider")) {
    std::erase_if(value.children,
                  [&](const TomlValue& item) { return find_mention(item, placeholder); });
  }
  for (TomlValue& child : value.children) leave_out_users(child, placeholder);
}

}  // namespace

void place_folders(TomlValue& manifest, const std::filesystem::path& root,
                   kb::Diagnostics& diagnostics) {
  if (manifest.find("folders") == nullptr) return;
  const TomlValue folders = manifest.get("folders");
  for (const TomlValue& folder : folders.entries()) {
    folder.allow_only({"paths", "optional", "hint"});
    const std::vector<std::string> paths = folder.get("paths").texts();
    if (paths.empty()) folder.get("paths").refuse("paths names no folder");
    const bool is_optional = flag_in(folder, "optional");
    const TomlValue* const hint = folder.find("hint");
    const std::string placeholder = "{folders." + folder.name + "}";
    const auto found = std::ranges::find_if(
        paths, [&](const std::string& path) { return kb::is_folder(root / path); });
    if (found != paths.end()) {
      replace_all(manifest, placeholder, *found);
    } else if (is_optional) {
      diagnostics.warning(root, fmt::format("there is no {}/ here, so {}", kb::join(paths, "/ or "),
                                            hint ? hint->text() : "what needs it is left out"));
      leave_out_users(manifest, placeholder);
    } else {
      throw kb::Error(root,
                      "this has no " + kb::join(paths, " or ") + (hint ? "; " + hint->text() : ""));
    }
  }
  if (const TomlValue* stray = find_mention(manifest, "{folders.")) {
    stray->refuse(kb::quote(stray->scalar) + " names a folder that is absent, or not in [folders]");
  }
}

}  // namespace aot
