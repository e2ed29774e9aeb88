#include "shim/runtime/bundles.h"

#include <unistd.h>

#include "shim/note/portable_code.h"
#include "support/text.h"

namespace shim {
namespace {

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

}  // namespace

Bundles::Bundles(const Note& note, const std::vector<std::string>& folders) {
  for (const Part& part : note.parts) {
    const auto found = std::ranges::find_if(
        folders, [&](const std::string& folder) { return exists(folder + part.file); });
    Open& open = parts_.emplace_back(
        Open{&part, (found != folders.end() ? *found : folders[0]) + part.file});
    kb_bundle* bundle = nullptr;
    if (kb_open(open.path.c_str(), &bundle) != KB_OK) open.failure = kb_last_error();
    open.bundle.reset(bundle);
  }
  keep_bases(false);
}

bool Bundles::has_any() const {
  return std::ranges::any_of(parts_, [](const Open& open) { return open.bundle != nullptr; });
}

std::string Bundles::read(const Entry& entry, char* out) const {
  std::string failure;
  for (const Open& open : parts_) {
    if (!belongs_in_bundle(entry.target, open.part->arch)) continue;
    if (!open.bundle) {
      if (failure.empty()) failure = open.failure;
      continue;
    }
    size_t size = 0;
    const kb_status status = kb_read_object(open.bundle.get(), entry.target.str().c_str(),
                                            entry.object.c_str(), out, entry.object_size, &size);
    if (status == KB_OK && size == entry.object_size) return "";
    const bool is_fault = status == KB_DAMAGED || status == KB_OUT_OF_MEMORY;
    failure = is_fault ? kb_last_error() : open.path + ": this bundle was made from another build";
  }
  return failure.empty() ? "no bundle has code for " + entry.target.str() : failure;
}

void Bundles::keep_bases(bool keep) const {
  constexpr size_t budget = 64 << 20;
  for (const Open& open : parts_) {
    if (open.bundle) kb_set_cache_budget(open.bundle.get(), keep ? budget : 0);
  }
}

std::string Bundles::advice_if_dropped(const kb::TargetId& gpu) const {
  std::string advice = "install a build that has code for " + gpu.arch;
  if (parts_.empty() || parts_[0].part->wheel.empty()) return advice;
  return advice + ", in place of " +
         kb::join(parts_, " or ", [](const Open& open) { return open.part->wheel; });
}

std::string Bundles::advice_if_unread(const kb::TargetId& gpu) const {
  const auto advice = [](const Open& open) {
    if (open.part->wheel.empty()) return "restore " + open.path + " from slim's output";
    const bool is_absent = !open.part->arch.empty() && !exists(open.path);
    return (is_absent ? "pip install " : "pip install --force-reinstall --no-deps ") +
           open.part->wheel;
  };
  if (gpu.arch.empty()) return kb::join(parts_, ", or ", advice);
  return advice(*std::ranges::max_element(
      parts_, {}, [&](const Open& open) { return kb::suitability({open.part->arch}, gpu); }));
}

}  // namespace shim
