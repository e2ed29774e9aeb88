#include "shim/runtime/thunks.h"

#include <algorithm>
#include <tuple>

#include "support/error.h"
#include "support/locks.h"

extern "C" const char kbslim_thunks[] __attribute__((visibility("hidden")));

// Each thunk puts its number in r11, which no call uses. The rest builds a Call.
asm(R"(
  .pushsection .text
  .balign 16
kbslim_thunks:
  .cfi_startproc
  .set .Lnumber, 0
  .rept 512
    endbr64
    mov $.Lnumber, %r11d
    jmp .Lenter
    .balign 16
    .set .Lnumber, .Lnumber + 1
  .endr
.Lenter:
  sub $56, %rsp
  .cfi_def_cfa_offset 64
  mov %rdi, (%rsp)
  mov %rsi, 8(%rsp)
  mov %rdx, 16(%rsp)
  mov %rcx, 24(%rsp)
  mov %r8, 32(%rsp)
  mov %r9, 40(%rsp)
  mov %r11d, %edi
  mov %rsp, %rsi
  call kbslim_enter
  mov %rax, %r11
  mov (%rsp), %rdi
  mov 8(%rsp), %rsi
  mov 16(%rsp), %rdx
  mov 24(%rsp), %rcx
  mov 32(%rsp), %r8
  mov 40(%rsp), %r9
  mov 48(%rsp), %rax
  add $56, %rsp
  .cfi_def_cfa_offset 8
  test %r11, %r11
  jz .Lreturn
  jmp *%r11
.Lreturn:
  ret
  .cfi_endproc
  .popsection
)");

namespace shim {
namespace {

constexpr size_t thunk_count = 512;
constexpr size_t thunk_size = 16;

constinit std::array<Thunk, thunk_count> thunks{};
auto& holders = *new std::array<std::weak_ptr<const Thunk>, thunk_count>;

}  // namespace

// The function to jump to, or 0 to return.
extern "C" [[gnu::used]] Word kbslim_enter(unsigned number, Call* call) noexcept {
  const Thunk& thunk = thunks[number];
  return intercept(thunk, *call) == Next::call_function ? thunk.function : 0;
}

Arguments Call::arguments() const {
  Arguments all{};
  std::ranges::copy(stack, std::ranges::copy(registers, all.begin()).out);
  return all;
}

Word call_function(Word function, const Arguments& arguments) {
  return std::apply(
      [&](auto... each) { return as_pointer<Word(decltype(each)...)>(function)(each...); },
      arguments);
}

Word Thunk::address() const { return as_word(kbslim_thunks) + (this - thunks.data()) * thunk_size; }

std::shared_ptr<const Thunk> thunk_for(Hook hook, Word function) {
  const auto lock = kb::lock_state();
  for (const auto& holder : holders) {
    auto thunk = holder.lock();
    if (thunk && thunk->hook == hook && thunk->function == function) return thunk;
  }
  auto* const free = std::ranges::find_if(holders, [](auto& holder) { return holder.expired(); });
  if (free == holders.end()) throw kb::Error("the process has too many GPU runtimes to hook");
  Thunk& slot = thunks[free - holders.begin()] = {hook, function};
  std::shared_ptr<const Thunk> thunk(&slot, [](const Thunk*) {});
  *free = thunk;
  return thunk;
}

}  // namespace shim
