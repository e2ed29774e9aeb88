#include "slim/library/plan.h"

#include <algorithm>
#include <array>
#include <utility>

#include "bundler/input/host_file.h"
#include "bundler/input/other_code.h"
#include "shim/note/portable_code.h"
#include "slim/library/modes.h"
#include "support/load.h"
#include "support/text.h"

namespace slim {
namespace {

using shim::Place;
using shim::Vendor;

struct VendorSections {
  Vendor vendor;
  std::string_view name;
  std::string_view code;
  std::string_view wrappers;
  uint32_t wrapper_magic;
  Containers (*read)(kb::Bytes, const Release&);
};

constexpr auto vendors = std::to_array<VendorSections>({
    {Vendor::hip, "AMD", ".hip_fatbin", ".hipFatBinSegment", 0x48495046, read_offload_bundles},
    {Vendor::cuda, "NVIDIA", ".nv_fatbin", ".nvFatBinSegment", 0x466243b1, read_fatbins},
});

const VendorSections* find_vendor(kb::Bytes bytes) {
  if (!bundler::is_host_elf(bytes)) return nullptr;
  const std::vector<bundler::HostSection> sections = bundler::read_host_sections(bytes);
  if (bundler::refers_to_kpack(sections)) throw Unsupported("rocm-kpack has moved its code");
  const VendorSections* found = nullptr;
  for (const bundler::HostSection& section : sections) {
    if (section.name == shim::note_section) throw Unsupported("it is slim already");
  }
  for (const bundler::HostSection& section : sections) {
    const auto* const vendor = std::ranges::find(vendors, section.name, &VendorSections::code);
    if (vendor == vendors.end() || (section.contents.empty() && !section.is_cut_short)) continue;
    if (found != nullptr) throw Unsupported("its GPU code is in more than one section");
    found = vendor;
  }
  if (found != nullptr) return found;
  const std::vector<std::string_view> other = bundler::other_code_in_host(bytes, sections);
  if (!other.empty()) throw Unsupported("it holds " + kb::join(other, ", and "));
  return nullptr;
}

void pin(UnitPlan& unit, std::string reason) {
  if (!std::exchange(unit.is_pinned, true)) unit.reason = std::move(reason);
}

// The unit whose room has this address, or null.
UnitPlan* unit_at(std::vector<UnitPlan>& units, uint64_t address) {
  const auto after = std::ranges::upper_bound(units, address, {}, &UnitPlan::address);
  if (after == units.begin()) return nullptr;
  UnitPlan& unit = *std::prev(after);
  return address - unit.address < unit.room ? &unit : nullptr;
}

void find_wrappers(FilePlan& plan, const VendorSections& vendor) {
  const Section* const section = plan.elf->find_section(vendor.wrappers);
  const kb::Bytes wrappers = section != nullptr ? section->contents : "";
  for (size_t i = 0; i + sizeof(shim::Wrapper) <= wrappers.size(); i += sizeof(shim::Wrapper)) {
    const auto wrapper = kb::load<shim::Wrapper>(&wrappers[i]);
    const uint64_t place = section->header.sh_addr + i + offsetof(shim::Wrapper, container);
    const std::optional<uint64_t> target = plan.elf->pointer_at(place);
    UnitPlan* const unit = target ? unit_at(plan.units, *target) : nullptr;
    if (unit == nullptr) continue;
    unit->wrappers.push_back(section->header.sh_addr + i);
    const Relocation* const relocation = plan.elf->relocation_at(place);
    if (wrapper.magic != vendor.wrapper_magic || wrapper.version != 1 || *target != unit->address) {
      pin(*unit, "it is relocatable device code, or has a wrapper of an unknown kind");
    } else if (relocation != nullptr && relocation->symbol != 0 && unit != plan.units.data()) {
      pin(*unit, "its wrapper finds it by a symbol");
    } else if (vendor.vendor == Vendor::cuda && unit->wrappers.size() > 1) {
      pin(*unit, "it has several wrappers");
    }
  }
}

// Only a wrapper is known to take whatever container it is given. Other code may know its size.
void pin_shared_containers(FilePlan& plan, const MachineCode& code) {
  const auto pin_at = [&](uint64_t address) {
    if (!plan.section->holds(address)) return;
    if (UnitPlan* const unit = unit_at(plan.units, address)) {
      pin(*unit, "more than its wrapper points to it");
    }
  };
  std::unordered_set<uint64_t> wrapper_places;
  for (UnitPlan& unit : plan.units) {
    if (unit.wrappers.empty()) pin(unit, "no wrapper points to it");
    for (const uint64_t wrapper : unit.wrappers) {
      wrapper_places.insert(wrapper + offsetof(shim::Wrapper, container));
    }
  }
  for (const Relocation& relocation : plan.elf->relocations()) {
    if (relocation.target && !wrapper_places.contains(relocation.place)) pin_at(*relocation.target);
  }
  // The first does not move, and with -fgpu-rdc it has a symbol.
  for (const Symbol& symbol : plan.elf->symbols()) {
    if (symbol.entry.st_shndx != plan.section->index) continue;
    if (symbol.entry.st_value != plan.section->header.sh_addr) pin_at(symbol.entry.st_value);
  }
  // Bytes that look like a lea by chance lead anywhere, and a true one leads to a header.
  constexpr uint64_t header_size = 256;
  code.for_each_rip_operand([&](const MachineCode::Mention& mention) {
    const UnitPlan* const unit = mention.is_lea ? unit_at(plan.units, mention.address) : nullptr;
    if (unit != nullptr && mention.address - unit->address < header_size) pin_at(mention.address);
  });
}

// One range of the file can go.
void keep_longest_run(std::vector<UnitPlan>& units) {
  std::span<UnitPlan> best;
  uint64_t best_size = 0;
  for (auto first = units.begin(); first != units.end();) {
    const auto last = std::ranges::find(first, units.end(), true, &UnitPlan::is_pinned);
    if (first != last && last[-1].address + last[-1].room - first->address > best_size) {
      best = {first, last};
      best_size = last[-1].address + last[-1].room - first->address;
    }
    first = last == units.end() ? last : last + 1;
  }
  if (best.empty()) throw Unsupported("its GPU code must stay where it is: " + units[0].reason);
  for (UnitPlan& unit : units) {
    if (&unit >= best.data() && &unit <= &best.back()) continue;
    pin(unit, "a unit that must stay where it is lies between it and most of the code");
  }
}

// Each GPU that a target may turn out to be.
std::vector<kb::TargetId> devices_of(const Request& request, Vendor vendor) {
  std::vector<kb::TargetId> devices;
  const auto settings = [](kb::Feature feature) {
    return feature == kb::Feature::any ? std::vector{kb::Feature::off, kb::Feature::on}
                                       : std::vector{feature};
  };
  for (const kb::Gpu& gpu : request.gpus) {
    if (kb::is_cuda(gpu.id.arch) != (vendor == Vendor::cuda)) continue;
    for (const kb::Feature sramecc : settings(gpu.id.sramecc)) {
      for (const kb::Feature xnack : settings(gpu.id.xnack)) {
        devices.push_back({std::string(kb::plain_arch(gpu.id.arch)), sramecc, xnack});
      }
    }
  }
  return devices;
}

// With no devices, all that there is.
std::vector<Place> select_entries(const Container& container,
                                  const std::vector<kb::TargetId>& devices) {
  std::vector<kb::TargetId> unserved = devices;
  for (const ContainerEntry& entry : container.entries) {
    if (entry.is_placeholder || shim::is_portable(entry.target)) continue;
    std::erase_if(unserved, [&](const auto& gpu) { return shim::can_run(entry.target, gpu); });
  }
  std::vector<Place> places;
  for (const ContainerEntry& entry : container.entries) {
    const auto runs_it = [&](const kb::TargetId& gpu) { return shim::can_run(entry.target, gpu); };
    const bool is_kept =
        devices.empty() || entry.target.arch.empty() ||
        std::ranges::any_of(shim::is_portable(entry.target) ? unserved : devices, runs_it);
    places.push_back(is_kept && !entry.is_placeholder ? Place::library : Place::dropped);
  }
  return places;
}

bool changes_code(const UnitPlan& unit) {
  for (size_t i = 0; i < unit.places.size(); ++i) {
    if (unit.places[i] != Place::library && !unit.container->entries[i].is_placeholder) return true;
  }
  return false;
}

}  // namespace

std::string_view UnitPlan::mode_name() const {
  if (is_pinned) return "unchanged";
  return mode == shim::Mode::prune ? "prune" : mode == shim::Mode::eager ? "eager" : "lazy";
}

std::optional<FilePlan> plan_file(const std::string& path, const Request& request,
                                  const Surroundings& surroundings) {
  FilePlan plan = {.mapping = std::make_shared<const kb::MappedFile>(path)};
  const VendorSections* const vendor = find_vendor(plan.mapping->bytes());
  if (vendor == nullptr) return std::nullopt;
  const std::vector<kb::TargetId> devices = devices_of(request, vendor->vendor);
  if (devices.empty() && !request.gpus.empty()) {
    throw Unsupported("no target is " + std::string(vendor->name) + "'s");
  }
  plan.vendor = vendor->vendor;
  plan.elf = std::make_unique<const ElfFile>(plan.mapping->bytes());
  plan.section = plan.elf->find_section(vendor->code);
  if (!plan.section->is_loaded()) throw Unsupported("its GPU code is not loaded with it");

  const kb::Bytes section = plan.section->contents;
  const bool has_managed_variables =
      std::ranges::count(plan.elf->symbols(), std::string_view("__hipRegisterManagedVar"),
                         &Symbol::name) != 0;
  const auto release = [mapping = plan.mapping](kb::Bytes part) { mapping->release(part); };
  for (std::unique_ptr<Container>& container : vendor->read(section, release)) {
    const uint64_t offset = container->stored.data() - section.data();
    container->may_have_managed_variables = has_managed_variables;
    if (!plan.units.empty()) plan.units.back().room -= section.size() - offset;
    plan.units.push_back(
        {std::move(container), plan.section->header.sh_addr + offset, section.size() - offset});
  }
  if (plan.units.empty()) return std::nullopt;

  const MachineCode code(*plan.elf);
  find_wrappers(plan, *vendor);
  pin_shared_containers(plan, code);
  keep_longest_run(plan.units);
  for (UnitPlan& unit : plan.units) {
    unit.places = unit.is_pinned ? std::vector(unit.container->entries.size(), Place::library)
                                 : select_entries(*unit.container, devices);
  }
  choose_modes(plan, code, request, surroundings);
  if (std::ranges::none_of(plan.units, changes_code)) {
    throw Unsupported("it has no code that can be dropped or moved");
  }
  return plan;
}

std::optional<shim::Note> note_of(kb::Bytes file) {
  if (!bundler::is_host_elf(file)) return std::nullopt;
  for (const bundler::HostSection& section : bundler::read_host_sections(file)) {
    if (section.name == shim::note_section)
      return shim::read_note(shim::find_note(section.contents));
  }
  return std::nullopt;
}

}  // namespace slim
