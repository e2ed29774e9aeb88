// LLVM decodes. Its numbers for opcodes and registers are private to it, so these go by name.
#include "slim/analysis/instruction.h"

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include <llvm/ADT/StringExtras.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/MC/MCAsmInfo.h>
#include <llvm/MC/MCContext.h>
#include <llvm/MC/MCDisassembler/MCDisassembler.h>
#include <llvm/MC/MCInst.h>
#include <llvm/MC/MCInstrInfo.h>
#include <llvm/MC/MCRegisterInfo.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/MCTargetOptions.h>
#include <llvm/MC/TargetRegistry.h>

// NOLINTBEGIN(readability-identifier-naming): LLVM declares these only among every other target's.
extern "C" {
void LLVMInitializeX86TargetInfo();
void LLVMInitializeX86TargetMC();
void LLVMInitializeX86Disassembler();
}
// NOLINTEND(readability-identifier-naming)

namespace slim {
namespace {

using Flow = Instruction::Flow;
using Kind = Instruction::Kind;
using TripleArgument = std::conditional_t<LLVM_VERSION_MAJOR >= 22, llvm::Triple, std::string>;

constexpr size_t max_instruction_bytes = 15;
constexpr const char* triple_name = "x86_64-unknown-linux-gnu";
constexpr auto general_registers =
    std::to_array<std::string_view>({"RAX", "RCX", "RDX", "RBX", "RSP", "RBP", "RSI", "RDI", "R8",
                                     "R9", "R10", "R11", "R12", "R13", "R14", "R15"});

const llvm::Target& x86_target() {
  static const llvm::Target* const target = [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86Disassembler();
    std::string error;
    return llvm::TargetRegistry::lookupTarget(TripleArgument(triple_name), error);
  }();
  return *target;
}

Kind kind_of(std::string_view opcode) {
  if (opcode == "MOV64rr" || opcode == "MOV64rr_REV") return Kind::copy;
  if (opcode == "MOV64rm") return Kind::load;
  if (opcode == "LEA64r") return Kind::lea;
  return opcode == "ENDBR64" ? Kind::endbr64 : Kind::other;
}

Flow flow_of(std::string_view opcode, const llvm::MCInstrDesc& description, bool has_target) {
  if (description.isCall() || opcode.starts_with("FARCALL")) return Flow::call;
  if (description.isReturn()) return Flow::ret;
  if (description.isBranch() && description.isBarrier()) return Flow::jump;
  if (has_target) return Flow::branch;
  return opcode == "TRAP" || opcode == "INT3" || opcode == "INT" ? Flow::stop : Flow::next;
}

bool is_zeroing(std::string_view opcode, const llvm::MCInst& decoded) {
  return opcode.starts_with("XOR") && (opcode.ends_with("rr") || opcode.ends_with("rr_REV")) &&
         decoded.getOperand(1).getReg() == decoded.getOperand(2).getReg();
}

class Decoder {
 public:
  Decoder() : parts_(registers_->getNumRegs()) {
    for (unsigned number = 1; number < parts_.size(); ++number) {
      const auto found = std::ranges::find(general_registers, name_of(number));
      if (found == general_registers.end()) continue;
      for (const auto part : registers_->subregs_inclusive(number)) {
        const std::string_view name = name_of(part);
        parts_[part] = {bit(found - general_registers.begin()),
                        name == *found || name.starts_with('E') || name.ends_with('D')};
      }
    }
  }

  Instruction decode(std::string_view code, uint64_t address) const {
    llvm::MCInst decoded;
    uint64_t size = 0;
    const auto bytes = llvm::arrayRefFromStringRef(code.substr(0, max_instruction_bytes));
    if (disassembler_->getInstruction(decoded, size, bytes, address, llvm::nulls()) !=
        llvm::MCDisassembler::Success) {
      return {};
    }
    const std::string_view opcode = opcodes_->getName(decoded.getOpcode());
    const llvm::MCInstrDesc& description = opcodes_->get(decoded.getOpcode());
    Instruction instruction = {.kind = kind_of(opcode), .next = address + size};
    if (!opcode.starts_with("NOOP")) add_operands(decoded, opcode, instruction);
    instruction.flow = flow_of(opcode, description, instruction.target.has_value());
    if (is_zeroing(opcode, decoded)) instruction.reads = 0;
    return instruction;
  }

 private:
  struct Part {
    Registers of = 0;
    bool fills = false;  // a write to it leaves nothing of the old value: 32 bits, or 64
  };

  std::string_view name_of(unsigned number) const { return registers_->getName(number); }

  void add_write(unsigned number, Instruction& instruction) const {
    const Part part = parts_[number];
    instruction.writes |= part.of;
    if (part.fills) instruction.replaces |= part.of;
    if (part.of == 0 && name_of(number) != "EFLAGS") instruction.writes_elsewhere = true;
  }

  void add_operands(const llvm::MCInst& decoded, std::string_view opcode,
                    Instruction& instruction) const {
    const llvm::MCInstrDesc& description = opcodes_->get(decoded.getOpcode());
    for (unsigned i = 0; i < std::min(decoded.getNumOperands(), description.getNumOperands());
         ++i) {
      const llvm::MCOperand& operand = decoded.getOperand(i);
      const uint8_t type = description.operands()[i].OperandType;
      if (operand.isImm() && type == llvm::MCOI::OPERAND_PCREL) {
        instruction.target = instruction.next + operand.getImm();
      }
      if (!operand.isReg()) continue;
      const unsigned number = operand.getReg();
      if (name_of(number) == "RIP") {
        // A memory operand is five: base, scale, index, displacement and segment.
        instruction.rip_operand = instruction.next + decoded.getOperand(i + 3).getImm();
      } else if (i < description.getNumDefs()) {
        add_write(number, instruction);
      } else if (type != llvm::MCOI::OPERAND_MEMORY || opcode.starts_with("LEA")) {
        instruction.reads |= parts_[number].of;
      }
    }
    for (const unsigned number : description.implicit_defs()) add_write(number, instruction);
    for (const unsigned number : description.implicit_uses()) {
      instruction.reads |= parts_[number].of;
      // Only a string instruction has a direction, and LLVM leaves out the count of its `rep`.
      if (name_of(number) != "DF") continue;
      instruction.reads |= bit(rcx);
      instruction.writes |= bit(rcx);
    }
    instruction.writes_elsewhere |= description.mayStore() || description.hasUnmodeledSideEffects();
    // With a source of zero, these leave their result as it was.
    if (opcode.starts_with("BSF") || opcode.starts_with("BSR")) instruction.replaces = 0;
    if (opcode == "SYSCALL") {  // LLVM lists none of its registers
      instruction.reads = caller_saved;
      instruction.writes = bit(rax) | bit(rcx) | bit(r11);
    }
  }

  const llvm::Target& target_ = x86_target();
  const TripleArgument triple_{triple_name};
  const std::unique_ptr<llvm::MCRegisterInfo> registers_{target_.createMCRegInfo(triple_)};
  const std::unique_ptr<llvm::MCInstrInfo> opcodes_{target_.createMCInstrInfo()};
  const llvm::MCTargetOptions options_;
  const std::unique_ptr<llvm::MCAsmInfo> assembly_{
      target_.createMCAsmInfo(*registers_, triple_, options_)};
  const std::unique_ptr<llvm::MCSubtargetInfo> processor_{
      target_.createMCSubtargetInfo(triple_, "", "")};
  llvm::MCContext context_{llvm::Triple(triple_name), assembly_.get(), registers_.get(),
                           processor_.get()};
  const std::unique_ptr<llvm::MCDisassembler> disassembler_{
      target_.createMCDisassembler(*processor_, context_)};
  std::vector<Part> parts_;  // by LLVM's number
};

}  // namespace

Instruction decode_instruction(std::string_view code, uint64_t address) {
  thread_local const Decoder decoder;  // LLVM's disassembler writes to itself
  return decoder.decode(code, address);
}

}  // namespace slim
