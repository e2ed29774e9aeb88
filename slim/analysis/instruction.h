// What one x86-64 instruction does with the general registers, and where it goes next.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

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
  // copy, load and lea are those that fill a 64-bit register: from another, from memory, and with
  // an address.
  enum class Kind { invalid, copy, load, lea, endbr64, other };

  Kind kind = Kind::invalid;
  Flow flow = Flow::stop;
  uint64_t next = 0;
  std::optional<uint64_t> target;       // of a direct branch, jump or call
  std::optional<uint64_t> rip_operand;  // the address in an operand such as 0x10(%rip)

  Registers reads = 0;            // as values; an address that is only dereferenced is not read
  Registers writes = 0;           // in part, or under a condition, too
  Registers replaces = 0;         // wholly and always
  bool writes_elsewhere = false;  // memory or a vector register, or it may

  bool is_copy() const { return kind == Kind::copy; }
};

// `code` lies at `address`. What is not valid code stops the flow. A `lock` prefix counts as an
// instruction that does nothing.
Instruction decode_instruction(std::string_view code, uint64_t address);

}  // namespace slim
