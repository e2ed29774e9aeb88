// Reads a file's x86-64 code: one instruction, or every mention of a set of addresses.
#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "slim/analysis/instruction.h"
#include "slim/elf/elf_file.h"

namespace slim {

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
  const Section* got_;
};

}  // namespace slim
