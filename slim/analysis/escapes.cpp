// From each instruction that takes a key's address, this follows the registers that hold it along
// every path. A path is safe once none does, or once the key has gone to a hook, since its code is
// in place from then on. Whatever is not understood is an escape.
#include "slim/analysis/escapes.h"

#include <algorithm>
#include <tuple>
#include <unordered_map>

#include "shim/note/hooks.h"
#include "support/load.h"

namespace slim {
namespace {

using Flow = Instruction::Flow;

constexpr unsigned max_depth = 8;
constexpr uint64_t max_steps = 20'000;  // for one mention

struct Holders {
  Registers may = 0;   // the key, or something made from it
  Registers must = 0;  // the key itself

  Holders only(Registers kept) const {
    return {static_cast<Registers>(may & kept), static_cast<Registers>(must & kept)};
  }
};

struct State {
  uint64_t address;
  Holders holders;
};

class Tracer {
 public:
  Tracer(const MachineCode& code, uint64_t& steps_left) : code_(code), steps_left_(steps_left) {}

  bool escapes(uint64_t mention) {
    const Instruction load = code_.decode(mention);
    if (load.flow == Flow::call || load.flow == Flow::jump) return false;  // nvcc's stub is called
    if (!code_.address_loaded_by(load)) return true;
    const std::optional<Registers> returned = trace({load.next, {load.replaces, load.replaces}}, 0);
    return !returned || (*returned & (bit(rax) | bit(rdx))) != 0;
  }

 private:
  // The registers that may hold the key when the function returns; nothing if it escapes.
  std::optional<Registers> trace(State start, unsigned depth) {
    Registers returned = 0;
    std::vector<State> pending = {start};
    std::set<std::tuple<uint64_t, Registers, Registers>> seen;
    while (!pending.empty()) {
      const auto [address, holders] = pending.back();
      pending.pop_back();
      if (holders.may == 0 || !seen.emplace(address, holders.may, holders.must).second) continue;
      if (++steps_ > max_steps || steps_left_ == 0) return std::nullopt;
      --steps_left_;
      const Instruction instruction = code_.decode(address);
      const bool is_local_jump = instruction.target && instruction.flow != Flow::call &&
                                 code_.imported_callee(instruction).empty();
      if (instruction.kind == Instruction::Kind::invalid) return std::nullopt;
      if (instruction.flow == Flow::branch) pending.push_back({instruction.next, holders});
      if (instruction.flow == Flow::ret) {
        returned |= holders.may;
      } else if (is_local_jump) {
        pending.push_back({*instruction.target, holders});
      } else if (instruction.flow != Flow::stop) {
        const std::optional<Holders> next = instruction.flow == Flow::next
                                                ? after_step(instruction, holders)
                                                : after_call(instruction, holders, depth);
        if (!next) return std::nullopt;
        const bool is_tail_call =
            instruction.flow == Flow::jump || instruction.flow == Flow::branch;
        if (is_tail_call) returned |= next->may;
        if (!is_tail_call) pending.push_back({instruction.next, *next});
      }
    }
    return returned;
  }

  static std::optional<Holders> after_step(const Instruction& instruction, Holders before) {
    Holders after = {static_cast<Registers>(before.may & ~instruction.replaces),
                     static_cast<Registers>(before.must & ~instruction.writes)};
    if ((instruction.reads & before.may) == 0) return after;
    if (instruction.writes_elsewhere) return std::nullopt;
    after.may |= instruction.writes;
    if (instruction.is_copy() && (instruction.reads & before.must) != 0) {
      after.must |= instruction.writes;
    }
    return after;
  }

  std::optional<Holders> after_call(const Instruction& call, Holders before, unsigned depth) {
    const std::string_view callee = code_.imported_callee(call);
    const Holders kept = before.only(~caller_saved);
    if (const std::optional<shim::Hook> hook = shim::find_hook(callee)) {
      const Registers key = bit(argument_registers[hook->key_argument]);
      return hook->role == shim::Role::uses_key && (before.must & key) != 0 ? Holders() : kept;
    }
    // An exception would take the key to a handler, which is not followed.
    if (kept.may != 0 && !shim::is_runtime_function(callee)) return std::nullopt;
    if (!callee.empty() || !call.target) {
      // A jump through a register may be a switch, and stay in this function.
      const bool is_call = call.flow == Flow::call || !callee.empty();
      return is_call && (before.may & all_arguments) == 0 ? std::optional(kept) : std::nullopt;
    }
    if (depth == max_depth) return std::nullopt;
    const std::optional<Registers> returned = trace({*call.target, before}, depth + 1);
    return returned ? std::optional(Holders{*returned, 0}) : std::nullopt;
  }

  const MachineCode& code_;
  uint64_t& steps_left_;  // for the whole file
  uint64_t steps_ = 0;
};

// Clang turns a switch over kernels into a table of their distances from the table's start, which
// needs no relocation. A table starts where a lea leads, and ends at the latest where the next
// does.
void find_in_relative_tables(const MachineCode& code, const std::set<uint64_t>& keys,
                             std::map<uint64_t, Escape>& escapes) {
  std::vector<uint64_t> starts;
  code.for_each_rip_operand([&](const MachineCode::Mention& mention) {
    if (!mention.is_lea || mention.address % sizeof(int32_t) != 0) return;
    if (code.address_loaded_by(code.decode(mention.instruction))) starts.push_back(mention.address);
  });
  std::ranges::sort(starts);
  uint64_t room = code.file().bytes().size();
  for (const Section& section : code.file().sections()) {
    if (!section.name.starts_with(".rodata") && !section.name.starts_with(".data")) continue;
    const kb::Bytes contents = section.contents.substr(0, room);
    room -= contents.size();
    auto next = std::ranges::upper_bound(starts, section.header.sh_addr);
    uint64_t table = section.header.sh_addr;
    for (size_t i = -table % sizeof(int32_t); i + sizeof(int32_t) <= contents.size(); i += 4) {
      const uint64_t place = section.header.sh_addr + i;
      for (; next != starts.end() && *next <= place; ++next) table = *next;
      const auto distance = kb::load<int32_t>(&contents[i]);
      if (distance != 0 && keys.contains(table + distance)) {
        escapes.try_emplace(table + distance, Escape::in_data);
      }
    }
  }
}

}  // namespace

std::map<uint64_t, Escape> find_escapes(const MachineCode& code, const std::set<uint64_t>& keys) {
  std::map<uint64_t, Escape> escapes;
  for (const Symbol& symbol : code.file().symbols()) {
    if (symbol.is_defined() && keys.contains(symbol.entry.st_value)) {
      escapes.try_emplace(symbol.entry.st_value, Escape::exported);
    }
  }
  std::unordered_map<uint64_t, uint64_t> key_in_slot;
  for (const Relocation& relocation : code.file().relocations()) {
    if (!relocation.target || !keys.contains(*relocation.target)) continue;
    key_in_slot[relocation.place] = *relocation.target;
    if (!code.is_in_got(relocation.place)) escapes.try_emplace(*relocation.target, Escape::in_data);
  }
  find_in_relative_tables(code, keys, escapes);
  uint64_t steps_left = code.file().bytes().size();
  code.for_each_rip_operand([&](const MachineCode::Mention& mention) {
    const auto slot = key_in_slot.find(mention.address);
    const bool is_slot = slot != key_in_slot.end();
    if (!is_slot && !(mention.is_lea && keys.contains(mention.address))) return;
    const uint64_t key = is_slot ? slot->second : mention.address;
    if (escapes.contains(key)) return;
    if ((is_slot && mention.is_lea) || Tracer(code, steps_left).escapes(mention.instruction)) {
      escapes[key] = Escape::in_code;
    }
  });
  return escapes;
}

}  // namespace slim
