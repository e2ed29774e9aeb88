#include "shim/runtime/library.h"

#include <algorithm>
#include <cstdio>

#include "shim/note/portable_code.h"
#include "support/error.h"
#include "support/text.h"

namespace shim {
namespace {

bool environment_forces_eager(Vendor vendor) {
  if (kb::environment("KBUNDLE_EAGER").value_or("0") != "0") return true;
  // With these, the runtime itself loads everything at the start. To HIP, an empty value is 0.
  if (vendor == Vendor::cuda) return kb::environment("CUDA_MODULE_LOADING") == "EAGER";
  const char* const defers = std::getenv("HIP_ENABLE_DEFERRED_LOADING");
  return defers != nullptr && std::strtol(defers, nullptr, 10) == 0;
}

}  // namespace

Library::Library(LoadedFile file)
    : file_(std::move(file)),
      note_(read_note(file_.note)),
      path_(file_.real_path()),
      bundles_(note_, file_.places_of(note_.folder)),
      devices_(file_, note_.vendor) {
  const bool all_are_eager = environment_forces_eager(note_.vendor);
  bundles_.keep_bases(true);
  for (const Unit& unit : note_.units) {
    for (const Entry& entry : unit.entries) {
      if (entry.place != Place::dropped) targets_.insert(entry.target);
    }
    Module& module = modules_.emplace_back(Module{this, &unit});
    module.wrapper = *as_pointer<Wrapper>(file_.base + unit.wrappers.at(0));
    module.is_decoded = unit.mode == Mode::prune;
    if (module.is_decoded || (unit.mode != Mode::eager && !all_are_eager)) continue;
    decode(module, {});
    report_failures(module);
    if (!note_.has_static_runtime) continue;
    for (const uint64_t wrapper : unit.wrappers) {
      as_pointer<Wrapper>(file_.base + wrapper)->container = module.wrapper.container;
    }
  }
  bundles_.keep_bases(false);
}

bool Library::may_escape(Word key, const Module& module) const {
  // The dynamic loader has bound a template's key to the copy in another file.
  if (!file_.mapped.contains(key)) return true;
  return module.unit->mode == Mode::lazy &&
         std::ranges::binary_search(note_.escaping_keys, key - file_.base);
}

void Library::hook_imports() {
  for (const Import& import : note_.imports) {
    const Word slot = file_.base + import.slot;
    Word function = *as_pointer<Word>(slot);
    // Until its first call, a lazily bound slot points into the file itself.
    if (file_.mapped.contains(function))
      function = file_.find_function(import.name.c_str(), import.version);
    if (function == 0) continue;
    const Hook hook = find_hook(import.name).value_or(Hook{Role::finds_symbol});
    file_.write_slot(slot, thunks_.emplace_back(thunk_for(hook, function))->address());
  }
}

void Library::reserve(Module& module) const {
  module.wrapper.container = module.image.emplace(*module.unit, note_.vendor, file_.base).data();
}

void Library::decode(Module& module, const std::vector<kb::TargetId>& gpus) const {
  if (module.is_decoded) return;
  if (!module.image) reserve(module);
  const auto is_needed = [&](const Entry& entry) {
    const auto suits = [&](const kb::TargetId& gpu) {
      // A GPU that is newer than the shim may run generic code that is not known to suit it.
      return can_run(entry.target, gpu) ||
             (kb::is_generic(entry.target.arch) && kb::find_arch(gpu.arch) == nullptr);
    };
    return gpus.empty() || std::ranges::any_of(gpus, suits);
  };
  module.image->fill(is_needed, [&](const Entry& entry, char* out) {
    std::string failure = bundles_.read(entry, out);
    if (failure.empty()) return true;
    module.failures[&entry] = std::move(failure);
    return false;
  });
  module.is_decoded = true;
}

// A unit may have been built for some GPUs only. That is the library's own affair, unless it has
// nothing at all for this one.
bool Library::is_stranded(const Module& module, const kb::TargetId& gpu) const {
  bool has_lost_code = false;
  for (const Entry& entry : module.unit->entries) {
    if (!can_run(entry.target, gpu)) continue;
    if (entry.place != Place::dropped && !module.failures.contains(&entry)) return false;
    has_lost_code = true;
  }
  return has_lost_code ||
         std::ranges::none_of(targets_, [&](const auto& code) { return can_run(code, gpu); });
}

void Library::report_stranded(const Module& module, size_t device) {
  const kb::TargetId& gpu = devices_.visible().at(device);
  std::string cause = "no GPU code for " + gpu.str() + " (device " + std::to_string(device) +
                      "); this file was slimmed for " + note_.targets;
  const auto failure = std::ranges::find_if(
      module.failures, [&](const auto& each) { return can_run(each.first->target, gpu); });
  if (failure == module.failures.end())
    return print_once(cause + "; " + bundles_.advice_if_dropped(gpu));
  print_once(cause + ", but: " + failure->second + "; " + bundles_.advice_if_unread(gpu));
}

// An eager unit's first use may not pass through the shim. But after --split, it is normal for all
// the bundles but one to be missing.
void Library::report_failures(const Module& module) {
  const bool is_split = !note_.parts.empty() && !note_.parts[0].arch.empty();
  if (module.failures.empty() || (is_split && bundles_.has_any())) return;
  print_once("cannot read its GPU code; this file was slimmed for " + note_.targets +
             ", but: " + module.failures.begin()->second + "; " + bundles_.advice_if_unread({}));
}

void Library::print_once(const std::string& cause) {
  // By its first clause, since a damaged bundle fails in other words for each unit.
  if (printed_.insert(cause.substr(0, cause.find(';'))).second) {
    print_error(kb::printable(path_), kb::printable(cause));
  }
}

void print_error(std::string_view place, std::string_view cause) noexcept {
  std::fprintf(stderr, "%.*s: error: %.*s\n", static_cast<int>(place.size()), &place.front(),
               static_cast<int>(cause.size()), &cause.front());
}

}  // namespace shim
