#include "slim/analysis/machine_code.h"

#include "support/load.h"

namespace slim {

using Flow = Instruction::Flow;
using Kind = Instruction::Kind;

MachineCode::MachineCode(const ElfFile& file) : file_(&file), got_(file.find_section(".got")) {}

Instruction MachineCode::decode(uint64_t address) const {
  return decode_instruction(file_->bytes_at(address), address);
}

std::optional<uint64_t> MachineCode::address_loaded_by(const Instruction& instruction) const {
  if (!instruction.rip_operand) return {};
  if (instruction.kind == Kind::lea) return instruction.rip_operand;
  if (instruction.kind != Kind::load || !is_in_got(*instruction.rip_operand)) return {};
  return file_->pointer_at(*instruction.rip_operand);
}

std::string_view MachineCode::imported_callee(const Instruction& instruction) const {
  Instruction jump = instruction;
  if (instruction.target) {
    jump = decode(*instruction.target);
    if (jump.kind == Kind::endbr64) jump = decode(jump.next);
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
