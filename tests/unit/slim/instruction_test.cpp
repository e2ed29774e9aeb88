// The decoder goes by LLVM's names and tables, which any release of LLVM may change.
#include "slim/analysis/instruction.h"

#include <doctest/doctest.h>

namespace slim {
namespace {

using namespace std::string_view_literals;
using Flow = Instruction::Flow;
using Kind = Instruction::Kind;

Instruction decode(std::string_view code) {
  const Instruction instruction = decode_instruction(code, 0x1000);
  REQUIRE(instruction.next == 0x1000 + code.size());
  return instruction;
}

TEST_CASE("an instruction that moves a whole address is known by its kind") {
  const Instruction lea = decode("\x48\x8d\x35\xf0\xff\xff\xff");  // lea -16(%rip), %rsi
  CHECK((lea.kind == Kind::lea && lea.rip_operand == 0xff7 && lea.replaces == bit(rsi)));
  const Instruction load = decode("\x48\x8b\x3d\x10\0\0\0"sv);  // mov 16(%rip), %rdi
  CHECK((load.kind == Kind::load && load.rip_operand == 0x1017 && load.reads == 0));
  for (const char* code : {"\x48\x89\xc3", "\x48\x8b\xd8"}) {  // mov %rax, %rbx
    const Instruction copy = decode(code);
    CHECK((copy.is_copy() && copy.reads == bit(rax) && !copy.writes_elsewhere));
  }
  CHECK(!decode("\x89\xc3").is_copy());  // mov %eax, %ebx
  CHECK(decode("\xf3\x0f\x1e\xfa").kind == Kind::endbr64);
}

TEST_CASE("a register is read as a value, and not where it is only dereferenced") {
  const Instruction store = decode("\x48\x89\x07");  // mov %rax, (%rdi)
  CHECK((store.reads == bit(rax) && store.writes_elsewhere));
  CHECK(decode("\x48\x8d\x04\x37").reads == (bit(rdi) | bit(rsi)));  // lea (%rdi,%rsi), %rax
  CHECK(decode("\x31\xc0").reads == 0);                              // xor %eax, %eax
  CHECK(decode("\x31\xd8").reads == (bit(rax) | bit(rbx)));          // xor %ebx, %eax
  CHECK(!decode("\x48\x39\xd8").writes_elsewhere);                   // cmp %rbx, %rax
  // push %rax; movq %rax, %xmm0; rep stosq; syscall
  for (const char* code : {"\x50", "\x66\x48\x0f\x6e\xc0", "\xf3\x48\xab", "\x0f\x05"}) {
    const Instruction leak = decode(code);
    CHECK(((leak.reads & bit(rax)) != 0 && leak.writes_elsewhere));
  }
}

TEST_CASE("only a write of 32 or 64 bits replaces a register") {
  CHECK(decode("\x41\x89\xc0").replaces == bit(r8));  // mov %eax, %r8d
  // mov %al, %r8b; mov %ax, %r8w; bsf %rax, %r8
  for (const char* code : {"\x41\x88\xc0", "\x66\x41\x89\xc0", "\x4c\x0f\xbc\xc0"}) {
    const Instruction part = decode(code);
    CHECK((part.writes == bit(r8) && part.replaces == 0));
  }
  CHECK((decode("\xf3\xa4").writes & bit(rcx)) != 0);  // rep movsb
}

TEST_CASE("each change of flow is known, with its target") {
  const Instruction call = decode("\xe8\xfb\xff\xff\xff");
  CHECK((call.flow == Flow::call && call.target == 0x1000));
  const Instruction branch = decode("\x74\x10");
  CHECK((branch.flow == Flow::branch && branch.target == 0x1012));
  const Instruction plt = decode("\xf2\xff\x25\x01\0\0\0"sv);  // bnd jmp *1(%rip)
  CHECK((plt.flow == Flow::jump && !plt.target && plt.rip_operand == 0x1008));
  CHECK(decode("\xeb\x10").flow == Flow::jump);
  CHECK(decode("\xf3\xc3").flow == Flow::ret);
  CHECK(decode("\x0f\x0b").flow == Flow::stop);
  CHECK(decode("\xcc").flow == Flow::stop);
  for (const std::string_view code : {""sv, "\x06"sv, "\x48\x8d"sv}) {
    const Instruction invalid = decode_instruction(code, 0);
    CHECK((invalid.kind == Kind::invalid && invalid.flow == Flow::stop));
  }
}

}  // namespace
}  // namespace slim
