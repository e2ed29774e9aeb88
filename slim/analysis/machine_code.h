// Reads a file's x86-64 code: one instruction, or every mention of a set of addresses.
#pragma once

#include <Zydis/Zydis.h>

#include <array>
#include <functional>
#include <optional>
#include <string_view>

#include "slim/elf/elf_file.h"

namespace slim {

// Bit n stands for general register n.
using Registers = uint16_t;
enum Register : unsigned { rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11 };

constexpr Registers bit(unsigned number) { return static_cast<Registers>(1U << number); }
constexpr std::array<Register, 6> argument_registers = {rdi, rsi, rdx, rcx, r8, r9};
constexpr Registers all_arguments = bit(rdi) | bit(rsi) | bit(rdx) | bit(rcx) | bit(r8) | bit(r9);
constexpr Registers caller_saved = all_arguments | bit(rax) | bit(r10) | bit(r11);

struct Instruction {
  enum class Flow { next, branch, jump, call, ret, stop };

  ZydisMnemonic mnemonic = ZYDIS_MNEMONIC_INVALID;
  Flow flow = Flow::stop;
  uint64_t next = 0;
  std::optional<uint64_t> target;       // of a direct branch, jump or call
  std::optional<uint64_t> rip_operand;  // the address in an operand such as 0x10(%rip)

  Registers reads = 0;            // as values; an address that is only dereferenced is not read
  Registers writes = 0;           // in part, or under a condition, too
  Registers replaces = 0;         // wholly and always
  bool writes_elsewhere = false;  // memory or a vector register
  bool is_wide = false;           // it works on 64 bits

  // A plain move between two registers.
  bool is_copy() const {
    return mnemonic == ZYDIS_MNEMONIC_MOV && is_wide && reads != 0 && replaces != 0;
  }
};

class MachineCode {
 public:
  explicit MachineCode(const ElfFile& file);

  const ElfFile& file() const { return *file_; }
  Instruction decode(uint64_t address) const;  // what is not valid code stops the flow

  // The address that an instruction puts into a register, by itself or from a slot of the GOT.
  std::optional<uint64_t> address_loaded_by(const Instruction& instruction) const;

  // The symbol that a call or jump reaches through the GOT, by way of the PLT or not; or empty.
  std::string_view imported_callee(const Instruction& instruction) const;

  // These two go by the bytes, since x86 cannot be decoded from the middle. They miss nothing, and
  // may give a place that is no instruction's start.
  struct Mention {
    uint64_t instruction;  // right for a 64-bit lea or mov, and for an indirect call or jump
    uint64_t address;
    bool is_lea;
  };
  void for_each_rip_operand(const std::function<void(const Mention&)>& visit) const;
  void for_each_call(const std::function<void(uint64_t instruction, uint64_t target)>& visit) const;

  bool is_in_got(uint64_t address) const;

 private:
  template <typename Visit>
  void for_each_displacement(Visit visit) const;

  const ElfFile* file_;
  ZydisDecoder decoder_{};
  const Section* got_;
};

}  // namespace slim
