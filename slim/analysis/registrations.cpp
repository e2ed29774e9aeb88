#include "slim/analysis/registrations.h"

#include <algorithm>
#include <bit>
#include <unordered_set>
#include <utility>

#include "shim/note/hooks.h"

namespace slim {
namespace {

using Flow = Instruction::Flow;
using shim::Role;

std::optional<Role> role_of(std::string_view function) {
  const std::optional<shim::Hook> hook = shim::find_hook(function);
  return hook ? std::optional(hook->role) : std::nullopt;
}

// Follows a constructor from where it takes its wrapper's address, and into the functions that it
// calls. Where it cannot tell whose a registration is, it counts it for more units than one.
class ConstructorWalk {
 public:
  ConstructorWalk(const MachineCode& code, uint64_t& steps_left)
      : code_(code), steps_left_(steps_left) {}

  bool run(uint64_t start, Registrations& found, std::unordered_set<uint64_t>& explained) {
    std::vector<State> pending = {{start}};
    std::unordered_set<uint64_t> seen;
    while (!pending.empty()) {
      State state = pending.back();
      pending.pop_back();
      if (!seen.insert(state.address).second) continue;
      if (steps_left_ == 0) return false;
      --steps_left_;
      const Instruction instruction = code_.decode(state.address);
      const bool leaves = instruction.flow == Flow::call || instruction.flow == Flow::jump;
      const std::string_view callee = leaves ? code_.imported_callee(instruction) : "";
      const std::optional<Role> role = role_of(callee);
      if (role == Role::registers_unit && std::exchange(state.has_registered, true)) continue;
      if (role == Role::needs_code) found.needs_code = callee;
      if (role == Role::registers_key) {
        if (state.values[rsi] == 0 || code_.file().bytes_at(state.values[rcx]).empty())
          return false;
        found.keys[state.values[rsi]] = string_at(code_.file().bytes_at(state.values[rcx]), 0);
        explained.insert(state.address);
      }
      if (instruction.target && callee.empty()) {
        pending.push_back(state);
        pending.back().address = *instruction.target;
      }
      if (instruction.flow == Flow::jump || instruction.flow >= Flow::ret) continue;
      pending.push_back(after(instruction, state));
    }
    return true;
  }

 private:
  struct State {
    uint64_t address = 0;
    bool has_registered = false;
    std::array<uint64_t, 16> values{};  // 0 where it is not a known address
  };

  State after(const Instruction& instruction, State state) const {
    const uint64_t value = instruction.is_copy() ? state.values[std::countr_zero(instruction.reads)]
                                                 : code_.address_loaded_by(instruction).value_or(0);
    const Registers changed = instruction.flow == Flow::call ? caller_saved : instruction.writes;
    for (unsigned number = 0; number < state.values.size(); ++number) {
      if ((changed & bit(number)) != 0) state.values[number] = value;
    }
    state.address = instruction.next;
    return state;
  }

  const MachineCode& code_;
  uint64_t& steps_left_;
};

// Every instruction outside the PLT that calls a function which registers a key, or takes its
// address.
std::vector<uint64_t> registering_calls(const MachineCode& code) {
  const ElfFile& file = code.file();
  std::unordered_set<uint64_t> slots;
  for (const Relocation& relocation : file.relocations()) {
    if (relocation.symbol == 0) continue;
    if (role_of(file.symbols()[relocation.symbol].name) != Role::registers_key) continue;
    slots.insert(relocation.place);
  }
  const auto is_in_plt = [&](uint64_t address) {
    return std::ranges::any_of(file.sections(), [&](const Section& section) {
      return section.name.starts_with(".plt") && section.holds(address);
    });
  };
  std::vector<uint64_t> calls;
  std::unordered_set<uint64_t> stubs;
  code.for_each_rip_operand([&](const MachineCode::Mention& mention) {
    if (!slots.contains(mention.address)) return;
    if (!is_in_plt(mention.instruction)) return calls.push_back(mention.instruction);
    // An entry is its jump, after a prefix, an endbr64, both or neither.
    for (const uint64_t before : {0, 1, 4, 5}) stubs.insert(mention.instruction - before);
  });
  code.for_each_call([&](uint64_t instruction, uint64_t target) {
    if (stubs.contains(target) && !is_in_plt(instruction)) calls.push_back(instruction);
  });
  return calls;
}

}  // namespace

std::optional<std::map<uint64_t, Registrations>> find_registrations(
    const MachineCode& code, const std::set<uint64_t>& wrappers) {
  // Such a program writes addresses as plain numbers, which cannot be told from others.
  if (code.file().header().e_type != ET_DYN) return std::nullopt;
  std::vector<MachineCode::Mention> starts;
  code.for_each_rip_operand([&](const MachineCode::Mention& mention) {
    if (mention.is_lea && wrappers.contains(mention.address)) starts.push_back(mention);
  });
  std::map<uint64_t, Registrations> found;
  std::unordered_set<uint64_t> explained;
  uint64_t steps_left = code.file().bytes().size();
  for (const MachineCode::Mention& start : starts) {
    if (!ConstructorWalk(code, steps_left)
             .run(start.instruction, found[start.address], explained)) {
      return std::nullopt;
    }
  }
  const auto is_explained = [&](uint64_t call) { return explained.contains(call); };
  if (!std::ranges::all_of(registering_calls(code), is_explained)) return std::nullopt;
  return found;
}

}  // namespace slim
