#include "slim/library/modes.h"

#include <algorithm>
#include <ranges>

#include <fmt/core.h>
#include <llvm/Demangle/Demangle.h>

#include "shim/note/hooks.h"
#include "slim/analysis/escapes.h"
#include "slim/analysis/registrations.h"

namespace slim {
namespace {

using shim::Mode;
using shim::Place;

// glibc's _init calls this, if some library defines it, before the file's constructors.
constexpr std::string_view profiler_hook = "__gmon_start__";

std::optional<size_t> find_start_symbol(const MachineCode& code) {
  const ElfFile& file = code.file();
  const auto init = std::ranges::find(file.dynamic(), DT_INIT, &Elf64_Dyn::d_tag);
  if (init == file.dynamic().end()) return std::nullopt;
  uint64_t address = init->d_un.d_ptr;
  for (int i = 0; i < 3; ++i) {
    const Instruction instruction = code.decode(address);
    const Relocation* const slot = file.relocation_at(instruction.rip_operand.value_or(0));
    if (slot != nullptr && slot->symbol != 0) {
      const Symbol& symbol = file.symbols()[slot->symbol];
      if (symbol.name == profiler_hook && !symbol.is_defined()) return slot->symbol;
    }
    address = instruction.next;
  }
  return std::nullopt;
}

// Throws Unsupported if the file can only be pruned.
Hooking find_hooking(const FilePlan& plan, const MachineCode& code) {
  const ElfFile& file = *plan.elf;
  const std::optional<size_t> start = find_start_symbol(code);
  if (!start) throw Unsupported("it does not start as glibc's files do");
  const bool is_hip = plan.vendor == shim::Vendor::hip;
  const auto imports = [&](std::string_view name) {
    return std::ranges::any_of(file.symbols(), [&](const Symbol& symbol) {
      return symbol.name == name && !symbol.is_defined();
    });
  };
  Hooking hooking = {*start,
                     !imports(is_hip ? "__hipRegisterFatBinary" : "__cudaRegisterFatBinary")};
  if (hooking.has_static_runtime && is_hip) throw Unsupported("it has HIP linked into it");

  for (const Relocation& relocation : file.relocations()) {
    if (relocation.symbol == 0) continue;
    const Symbol& symbol = file.symbols()[relocation.symbol];
    if (symbol.is_defined()) continue;
    const bool has_hook = shim::find_hook(symbol.name).has_value();
    if (!has_hook && symbol.name.starts_with("__cudaRegister")) {
      throw Unsupported("it calls " + kb::quote(symbol.name) + ", which the shim does not know");
    }
    if (hooking.has_static_runtime ? symbol.name != "dlsym" : !has_hook) continue;
    if (symbol.entry.st_value != 0 || file.segment_at(relocation.place) == nullptr) {
      throw Unsupported("it has its own address for " + kb::quote(symbol.name));
    }
    hooking.imports.push_back({std::string(symbol.name),
                               std::string(file.needed_version(relocation.symbol)),
                               relocation.place});
  }
  for (const UnitPlan& unit : plan.units) {
    if (!hooking.has_static_runtime || unit.is_pinned || file.is_writable(unit.wrappers[0]))
      continue;
    throw Unsupported("its cudart is static, and its wrappers are read-only");
  }
  return hooking;
}

std::string shown_name(std::string_view symbol) {
  constexpr size_t longest_demangled = 1024;
  return kb::quote(symbol.size() <= longest_demangled ? llvm::demangle(symbol) : symbol);
}

// Why a unit may not be lazy. Only what is not `certain` gives way to --mode lazy.
struct Doubt {
  std::string reason;
  bool is_certain = false;
};

class LazinessCheck {
 public:
  LazinessCheck(const FilePlan& plan, const MachineCode& code, const Surroundings& surroundings)
      : plan_(plan) {
    std::set<uint64_t> wrappers;
    for (const UnitPlan& unit : plan.units)
      wrappers.insert(unit.wrappers.begin(), unit.wrappers.end());
    if (plan.hooking->has_static_runtime) {
      count_mentions(code, wrappers);
      return;
    }
    registrations_ = find_registrations(code, wrappers);
    if (!registrations_) return;
    std::set<uint64_t> keys;
    for (const auto& [wrapper, unit] : *registrations_) {
      for (const auto& [key, name] : unit.keys) {
        if (keys.insert(key).second) first_wrappers_[key] = wrapper;
      }
    }
    escapes_ = find_escapes(code, keys);
    for (const Symbol& symbol : plan.elf->symbols()) {
      if (!symbol.is_defined() || surroundings.shared_symbols == nullptr) continue;
      if (!keys.contains(symbol.entry.st_value)) continue;
      if (surroundings.shared_symbols->contains(std::string(symbol.name))) {
        shared_keys_.insert(symbol.entry.st_value);
      }
    }
  }

  std::optional<Doubt> doubt_of(const UnitPlan& unit) const {
    if (!unit.container->why_not_lazy.empty()) {
      return Doubt{std::string(unit.container->why_not_lazy), true};
    }
    if (unit.wrappers.size() > 1) return Doubt{"it is linked from several units", true};
    return plan_.hooking->has_static_runtime ? doubt_with_static_runtime(unit.wrappers[0])
                                             : doubt_with_shared_runtime(unit.wrappers[0]);
  }

  std::vector<uint64_t> escaping_keys() const {
    const auto keys = std::views::keys(escapes_);
    return {keys.begin(), keys.end()};
  }

 private:
  void count_mentions(const MachineCode& code, const std::set<uint64_t>& wrappers) {
    code.for_each_rip_operand([&](const MachineCode::Mention& mention) {
      if (mention.is_lea && wrappers.contains(mention.address)) ++mentions_[mention.address];
    });
    for (const Relocation& relocation : plan_.elf->relocations()) {
      if (wrappers.contains(relocation.target.value_or(0))) mentions_[*relocation.target] += 2;
    }
    const Section* const constants = plan_.elf->find_section(".rodata");
    loads_libraries_ = constants != nullptr && !plan_.hooking->imports.empty() &&
                       constants->contents.find("cuLibraryLoadData") != kb::Bytes::npos;
  }

  std::optional<Doubt> doubt_with_static_runtime(uint64_t wrapper) const {
    if (!loads_libraries_) return Doubt{"its static cudart is older than CUDA 12", true};
    // The first one's address is also the end of the section before, which crtbegin takes.
    const bool is_first = wrapper == plan_.elf->find_section(".nvFatBinSegment")->header.sh_addr;
    const auto count = mentions_.find(wrapper);
    if (count == mentions_.end() || (count->second > 1 && !is_first)) {
      return Doubt{"more than cudart may be given its wrapper"};
    }
    return std::nullopt;
  }

  std::optional<Doubt> doubt_with_shared_runtime(uint64_t wrapper) const {
    if (!registrations_ || !registrations_->contains(wrapper)) {
      return Doubt{"what it registers cannot be read from the file's code"};
    }
    const Registrations& unit = registrations_->at(wrapper);
    if (!unit.needs_code.empty()) return Doubt{fmt::format("it calls {}", unit.needs_code), true};
    std::optional<Doubt> doubt;
    for (const auto& [key, name] : unit.keys) {
      if (first_wrappers_.at(key) != wrapper) continue;
      if (shared_keys_.contains(key)) {
        return Doubt{"another file of the input names " + shown_name(name), true};
      }
      const auto escape = escapes_.find(key);
      if (doubt || escape == escapes_.end()) continue;
      constexpr std::array ways = {"is exported", "has its address in a table",
                                   "has its address stored or passed on"};
      doubt = {fmt::format("{} {}", shown_name(name), ways[static_cast<size_t>(escape->second)])};
    }
    return doubt;
  }

  const FilePlan& plan_;
  std::optional<std::map<uint64_t, Registrations>> registrations_;
  // A template's key may be in many units, and the runtime goes by the first to register it. That
  // is the first to be linked, unless constructors have priorities, which the shim checks.
  std::map<uint64_t, uint64_t> first_wrappers_;
  std::map<uint64_t, Escape> escapes_;
  std::set<uint64_t> shared_keys_;
  std::map<uint64_t, size_t> mentions_;  // of each wrapper
  bool loads_libraries_ = false;
};

// Gives the reason if it cannot.
std::string move_to_bundle(UnitPlan& unit) {
  const Container& container = *unit.container;
  if (!container.why_not_moved.empty()) return std::string(container.why_not_moved);
  std::vector<Place> places = unit.places;
  for (size_t i = 0; i < places.size(); ++i) {
    if (places[i] == Place::library && container.entries[i].is_machine_code)
      places[i] = Place::bundle;
  }
  if (places == unit.places) return "it has no machine code for the targets";
  if (container.rewrite(places, std::vector<uint64_t>(places.size())).bytes.size() > unit.room) {
    return "its code is smaller than what would be left in its place";
  }
  unit.places = std::move(places);
  return "";
}

void choose_mode(UnitPlan& unit, const Request& request, const LazinessCheck* check,
                 bool has_static_runtime) {
  const auto set = [&](Mode mode, const std::string& reason) {
    const std::string obstacle = mode == Mode::prune ? "" : move_to_bundle(unit);
    unit.mode = obstacle.empty() ? mode : Mode::prune;
    unit.reason = obstacle.empty() ? reason : obstacle;
  };
  if (check == nullptr) return set(Mode::eager, "--mode eager");
  const std::optional<Doubt> doubt = check->doubt_of(unit);
  if (!doubt) {
    return set(Mode::lazy, has_static_runtime
                               ? "its static cudart loads it through the shim"
                               : "no address of its kernels and variables leaves the file");
  }
  if (request.mode == ModeFlag::lazy && !doubt->is_certain) {
    return set(Mode::forced_lazy, "--mode lazy, though " + doubt->reason);
  }
  // The runtime decodes its own compression on demand, which is lazier than to be eager.
  const bool stays =
      request.mode == ModeFlag::automatic && unit.container->is_compressed && !request.split;
  set(stays ? Mode::prune : Mode::eager, doubt->reason);
}

}  // namespace

void choose_modes(FilePlan& plan, const MachineCode& code, const Request& request,
                  const Surroundings& surroundings) {
  std::string why_no_shim =
      request.mode == ModeFlag::prune ? "--mode prune" : surroundings.why_no_shim;
  try {
    if (why_no_shim.empty()) plan.hooking = find_hooking(plan, code);
  } catch (const Unsupported& obstacle) {
    why_no_shim = obstacle.what();
  }
  std::optional<LazinessCheck> check;
  if (plan.hooking && request.mode != ModeFlag::eager) check.emplace(plan, code, surroundings);
  if (check) plan.hooking->escaping_keys = check->escaping_keys();
  for (UnitPlan& unit : plan.units) {
    if (unit.is_pinned) continue;
    unit.reason = why_no_shim;
    if (!plan.hooking) continue;
    choose_mode(unit, request, check ? &*check : nullptr, plan.hooking->has_static_runtime);
  }
}

}  // namespace slim
