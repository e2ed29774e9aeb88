#include "slim/analysis/machine_code.h"

#include <span>

#include "support/load.h"

namespace slim {
namespace {

using Flow = Instruction::Flow;

Registers registers_of(ZydisRegister part) {
  const ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, part);
  return ZydisRegisterGetClass(whole) == ZYDIS_REGCLASS_GPR64 ? bit(ZydisRegisterGetId(whole)) : 0;
}

Flow flow_of(const ZydisDecodedInstruction& decoded) {
  switch (decoded.meta.category) {
    case ZYDIS_CATEGORY_COND_BR:
      return Flow::branch;
    case ZYDIS_CATEGORY_UNCOND_BR:
      return Flow::jump;
    case ZYDIS_CATEGORY_CALL:
      return Flow::call;
    case ZYDIS_CATEGORY_RET:
      return Flow::ret;
    default:
      return decoded.meta.category == ZYDIS_CATEGORY_INTERRUPT ||
                     decoded.mnemonic == ZYDIS_MNEMONIC_UD2
                 ? Flow::stop
                 : Flow::next;
  }
}

void add_operand(const ZydisDecodedOperand& operand, Instruction& instruction) {
  const bool is_written = (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
  if (operand.type == ZYDIS_OPERAND_TYPE_IMMEDIATE && operand.imm.is_relative != 0) {
    instruction.target = instruction.next + operand.imm.value.u;
  } else if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY) {
    if (operand.mem.base == ZYDIS_REGISTER_RIP) {
      instruction.rip_operand = instruction.next + operand.mem.disp.value;
    }
    if (instruction.mnemonic == ZYDIS_MNEMONIC_LEA) {
      instruction.reads |= registers_of(operand.mem.base) | registers_of(operand.mem.index);
    }
    instruction.writes_elsewhere |= is_written;
  } else if (operand.type == ZYDIS_OPERAND_TYPE_REGISTER) {
    const Registers registers = registers_of(operand.reg.value);
    const ZydisRegisterClass kind = ZydisRegisterGetClass(operand.reg.value);
    if ((operand.actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0) instruction.reads |= registers;
    if (!is_written || kind == ZYDIS_REGCLASS_FLAGS || kind == ZYDIS_REGCLASS_IP) return;
    instruction.writes |= registers;
    instruction.writes_elsewhere |= registers == 0;
    if (operand.size >= 32 && (operand.actions & ZYDIS_OPERAND_ACTION_WRITE) != 0) {
      instruction.replaces |= registers;
    }
  }
}

}  // namespace

MachineCode::MachineCode(const ElfFile& file) : file_(&file), got_(file.find_section(".got")) {
  ZydisDecoderInit(&decoder_, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
}

Instruction MachineCode::decode(uint64_t address) const {
  const kb::Bytes bytes = file_->bytes_at(address);
  ZydisDecodedInstruction decoded;
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands;
  if (bytes.empty() || ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder_, &bytes.front(), bytes.size(),
                                                          &decoded, operands.data()))) {
    return {};
  }
  Instruction instruction = {.mnemonic = decoded.mnemonic,
                             .flow = flow_of(decoded),
                             .next = address + decoded.length,
                             .is_wide = decoded.operand_width == 64};
  if (decoded.mnemonic == ZYDIS_MNEMONIC_NOP) return instruction;
  for (const auto& operand : std::span(operands).first(decoded.operand_count)) {
    add_operand(operand, instruction);
  }
  const bool is_zeroing = decoded.mnemonic == ZYDIS_MNEMONIC_XOR &&
                          operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
                          operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
                          operands[0].reg.value == operands[1].reg.value;
  if (is_zeroing) instruction.reads = 0;
  return instruction;
}

std::optional<uint64_t> MachineCode::address_loaded_by(const Instruction& instruction) const {
  if (!instruction.rip_operand || !instruction.is_wide || instruction.replaces == 0) return {};
  if (instruction.mnemonic == ZYDIS_MNEMONIC_LEA) return instruction.rip_operand;
  if (instruction.mnemonic != ZYDIS_MNEMONIC_MOV || !is_in_got(*instruction.rip_operand)) return {};
  return file_->pointer_at(*instruction.rip_operand);
}

std::string_view MachineCode::imported_callee(const Instruction& instruction) const {
  Instruction jump = instruction;
  if (instruction.target) {
    jump = decode(*instruction.target);
    if (jump.mnemonic == ZYDIS_MNEMONIC_ENDBR64) jump = decode(jump.next);
    if (jump.flow != Flow::jump) return "";
  }
  const Relocation* const slot =
      jump.rip_operand ? file_->relocation_at(*jump.rip_operand) : nullptr;
  return slot != nullptr && slot->symbol != 0 ? file_->symbols()[slot->symbol].name : "";
}

bool MachineCode::is_in_got(uint64_t address) const {
  return got_ != nullptr && got_->holds(address);
}

// `visit` gets the two bytes before each place, the place's address, and where a displacement at
// that place would lead if it ended its instruction.
template <typename Visit>
void MachineCode::for_each_displacement(Visit visit) const {
  for (const Section& section : file_->sections()) {
    if ((section.header.sh_flags & SHF_EXECINSTR) == 0) continue;
    const kb::Bytes code = section.contents;
    for (size_t i = 1; i + 4 <= code.size(); ++i) {
      const uint64_t place = section.header.sh_addr + i;
      visit(static_cast<uint8_t>(i > 1 ? code[i - 2] : 0), static_cast<uint8_t>(code[i - 1]), place,
            place + 4 + kb::load<int32_t>(&code[i]));
    }
  }
}

void MachineCode::for_each_rip_operand(const std::function<void(const Mention&)>& visit) const {
  for_each_displacement([&](uint8_t opcode, uint8_t mode, uint64_t place, uint64_t address) {
    if ((mode & 0xc7) != 0x05) return;
    visit({place - (opcode == 0xff ? 2 : 3), address, opcode == 0x8d});
  });
}

void MachineCode::for_each_call(const std::function<void(uint64_t, uint64_t)>& visit) const {
  for_each_displacement([&](uint8_t /*before*/, uint8_t opcode, uint64_t place, uint64_t target) {
    if (opcode == 0xe8 || opcode == 0xe9) visit(place - 1, target);
  });
}

}  // namespace slim
