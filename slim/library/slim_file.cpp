#include "slim/library/slim_file.h"

#include <algorithm>

#include <fmt/core.h>

#include "support/load.h"
#include "support/text.h"

namespace slim {
namespace {

using shim::Place;

// A compressed bundle has no size for each entry, so each gets a share.
void count_bytes(const UnitPlan& unit, const RewrittenContainer& now,
                 std::map<kb::TargetId, ArchBytes>& arches) {
  const std::vector<ContainerEntry>& entries = unit.container->entries;
  uint64_t kept = 0;
  for (size_t i = 0; i < entries.size(); ++i) {
    if (now.entries[i].place == Place::library) kept += entries[i].stored_size;
  }
  const double share = std::min(1.0, static_cast<double>(now.bytes.size()) /
                                         static_cast<double>(std::max<uint64_t>(kept, 1)));
  for (size_t i = 0; i < entries.size(); ++i) {
    if (entries[i].is_placeholder || entries[i].stored_size == 0) continue;
    ArchBytes& bytes = arches[entries[i].target];
    bytes.before += entries[i].stored_size;
    if (now.entries[i].place != Place::library) continue;
    bytes.in_file += static_cast<uint64_t>(static_cast<double>(entries[i].stored_size) * share);
  }
}

}  // namespace

SlimFile::SlimFile(FilePlan plan, const std::string& stem) : plan_(std::move(plan)) {
  rewrite(*plan_.elf, start_edit({}), [](uint64_t, kb::Bytes) {});
  for (const UnitPlan& unit : plan_.units) {
    first_objects_.push_back(objects_.size());
    for (size_t i = 0; i < unit.places.size(); ++i) {
      if (unit.places[i] != Place::bundle) continue;
      const ContainerEntry& entry = unit.container->entries[i];
      const std::string bytes = entry.read();
      const kb::Digest digest = kb::digest_of(bytes);
      // With its hash in its name, an object cannot be taken for that of another build.
      objects_.push_back({.name = fmt::format("{}/{}-{:016x}", stem, first_objects_.size() - 1,
                                              kb::load<uint64_t>(&kb::bytes_of(digest).front())),
                          .target = entry.target,
                          .data = {bytes.size(), digest, entry.read},
                          .is_listed = true});
    }
  }
}

// Of a file whose run of units has yet to be written.
Edit SlimFile::start_edit(const Linkage& linkage) const {
  const auto first = std::ranges::find(plan_.units, false, &UnitPlan::is_pinned);
  const auto last = std::ranges::find(first, plan_.units.end(), true, &UnitPlan::is_pinned) - 1;
  Edit edit = {plan_.section, first->address, first->address, last->address + last->room};
  if (!plan_.hooking) return edit;
  edit.dependency = {
      .library = std::string(shim::shim_name),
      .search_path = kb::join(linkage.folders, ":", [](auto& each) { return "$ORIGIN/" + each; }),
      .renamed_symbol = plan_.hooking->start_symbol,
      .new_name = std::string(shim::start_symbol),
      .note_section = std::string(shim::note_section)};
  return edit;
}

RewrittenContainer SlimFile::rewrite_unit(size_t index) const {
  const UnitPlan& unit = plan_.units[index];
  const size_t count = unit.places.size();
  std::vector<const bundler::Object*> objects(count);
  std::vector<uint64_t> sizes(count);
  for (size_t i = 0, next = first_objects_[index]; i < count; ++i) {
    if (unit.places[i] != Place::bundle) continue;
    objects[i] = &objects_[next++];
    sizes[i] = objects[i]->data.size;
  }
  const bool is_whole = unit.places == std::vector(count, Place::library);
  RewrittenContainer result;
  if (!is_whole) result = unit.container->rewrite(unit.places, sizes);
  const bool stays = is_whole || result.bytes.size() > unit.room;
  if (stays) result = {std::string(unit.container->stored), plan_.section->header.sh_addralign};
  if (unit.mode == shim::Mode::prune) result.entries.assign(count, {});
  for (size_t i = 0; i < count; ++i) {
    shim::Entry& entry = result.entries[i];
    entry.target = unit.container->entries[i].target;
    entry.place =
        stays && !unit.container->entries[i].is_placeholder ? Place::library : unit.places[i];
    entry.object_size = sizes[i];
    if (objects[i] != nullptr) entry.object = objects[i]->name;
  }
  // No more than it had, so that it never starts later than it did.
  result.alignment = std::clamp<uint64_t>(result.alignment, 1, unit.address & -unit.address);
  return result;
}

std::map<kb::TargetId, ArchBytes> SlimFile::write(const Linkage& linkage,
                                                  const WriteAt& write) const {
  Edit edit = start_edit(linkage);
  const uint64_t offset = plan_.elf->offset_of(edit.begin);
  std::map<kb::TargetId, ArchBytes> arches;
  std::vector<shim::Unit> units;
  for (size_t index = 0; index < plan_.units.size(); ++index) {
    const UnitPlan& unit = plan_.units[index];
    RewrittenContainer container = rewrite_unit(index);
    count_bytes(unit, container, arches);
    if (unit.is_pinned) {
      // The shim needs it only for the order of its registrations.
      if (unit.wrappers.size() == 1) units.push_back({shim::Mode::prune, {unit.wrappers[0]}});
      continue;
    }
    const uint64_t address = kb::align_up(edit.used_end, container.alignment);
    write(offset + (address - edit.begin), container.bytes);
    plan_.mapping->release(unit.container->stored);
    edit.used_end = address + container.bytes.size();
    for (const uint64_t wrapper : unit.wrappers) {
      edit.pointers[wrapper + offsetof(shim::Wrapper, container)] = address;
    }
    for (shim::Entry& entry : container.entries) {
      if (entry.size_in_library != 0) entry.address += address;
    }
    units.push_back({unit.mode, unit.wrappers, std::move(container.entries)});
  }
  if (plan_.hooking) {
    edit.dependency->note = shim::write_note(
        {plan_.vendor, plan_.hooking->has_static_runtime, linkage.targets, linkage.folders.at(0),
         linkage.parts, plan_.hooking->imports, plan_.hooking->escaping_keys, std::move(units)});
  }
  rewrite(*plan_.elf, edit, write);
  return arches;
}

}  // namespace slim
