"""Which uses of a kernel's address keep its unit lazy, on machine code that is written out here."""

import pytest
from support.fat import HIP, slim
from support.objects import code_object
from support.offload import entry_id, table_of_entries
from support.programs import run

UNIT = """
.section .hip_fatbin,"a"
.balign 4096
bundle: .incbin "bundle"
.section .hipFatBinSegment,"aw"
wrapper: .long 0x48495046, 1
  .quad bundle, 0
.section .rodata
name: .asciz "kernel"
.data
key: .quad 0
other: .quad 0
.section .init_array,"aw"
  .quad constructor
.text
constructor:
  lea wrapper(%rip), %rdi
  call __hipRegisterFatBinary@plt
  {registration}
  ret
user:
  {code}
.section .note.GNU-stack,"",@progbits
"""
REGISTRATION = "lea key(%rip), %rsi; lea name(%rip), %rcx; call __hipRegisterFunction@plt"
KEY = "lea key(%rip), %rbx; "
LAUNCH = "mov %rbx, %rdi; call hipLaunchKernel@plt; "

STAYS = {
    "launched": "lea key(%rip), %rdi; jmp hipLaunchKernel@plt",
    "with no PLT": "lea key(%rip), %rdi; call *hipLaunchKernel@GOTPCREL(%rip); ret",
    "compared": "lea key(%rip), %rcx; cmp %rcx, %rdi; sete %al; ret",
    "read through": "lea key(%rip), %rax; mov (%rax), %rax; ret",
    "overwritten": "lea key(%rip), %rax; xor %eax, %eax; ret",
    "kept across HIP": KEY + "call hipGetLastError@plt; " + LAUNCH + "ret",
    "stored after a launch": KEY + LAUNCH + "mov %rbx, other(%rip); ret",
    "given to a helper": KEY
    + "mov %rbx, %r8; xor %ebx, %ebx; call 1f; ret; 1: mov %r8, %rbx; "
    + LAUNCH
    + "ret",
    "in a loop": KEY + "1: dec %ecx; jnz 1b; " + LAUNCH + "ret",
}
LEAVES = {
    "returned": "lea key(%rip), %rax; ret",
    "second of a pair": "lea key(%rip), %rdx; ret",
    "stored": KEY + "mov %rbx, (%rdi); " + LAUNCH + "ret",
    "pushed": KEY + "push %rbx; " + LAUNCH + "ret",
    "in a vector": KEY + "movq %rbx, %xmm0; ret",
    "stored on one path": KEY + "test %edi, %edi; jz 1f; " + LAUNCH + "1: mov %rbx, (%rsi); ret",
    "given to another library": "lea key(%rip), %rsi; jmp elsewhere@plt",
    "given to an unknown HIP call": "lea key(%rip), %rdi; jmp hipSomethingNew@plt",
    "given to a callback": "lea key(%rip), %rdi; call *%r8; ret",
    "returned by a helper": "lea key(%rip), %rdi; call 1f; ret; 1: mov %rdi, %rax; ret",
    "kept across a call that may throw": KEY + "call elsewhere@plt; " + LAUNCH + "ret",
    "kept across a switch": "lea key(%rip), %r10; jmp *%rax",
    "maybe not the one launched": KEY
    + "cmovz %rbx, %rdi; call hipLaunchKernel@plt; mov %rbx, %rax; ret",
    "disguised": "lea key(%rip), %rax; add $1, %rax; ret",
    "partly overwritten": "lea key(%rip), %rax; mov $0, %al; ret",
}


def unit_of(aot, code, registration=REGISTRATION):
    kernel = code_object("gfx90a", "kernel")
    table = table_of_entries((entry_id("gfx90a"), 4096, len(kernel)))
    aot.write("bundle", table.ljust(4096, b"\0") + kernel)
    aot.write("unit.s", UNIT.format(code=code, registration=registration))
    run("gcc", "-shared", "unit.s", "-o", "libunit.so", cwd=aot.folder)
    (unit,) = slim(aot, "libunit.so", targets="gfx90a")["files"][0]["units"]
    return unit


@pytest.mark.parametrize("case", STAYS)
def test_an_address_that_stays(aot, case):
    assert unit_of(aot, STAYS[case])["mode"] == "lazy"


@pytest.mark.parametrize("case", LEAVES)
def test_an_address_that_may_leave(aot, case):
    reason = "'kernel' has its address stored or passed on"
    assert unit_of(aot, LEAVES[case]) == {"mode": "eager", "reason": reason}


@pytest.mark.parametrize(
    ("registration", "code"),
    [
        ("mov other(%rip), %rsi; lea name(%rip), %rcx; call __hipRegisterFunction@plt", "ret"),
        ("call *other(%rip)", REGISTRATION),
    ],
)
def test_a_registration_that_is_not_understood(aot, registration, code):
    reason = "what it registers cannot be read from the file's code"
    assert unit_of(aot, code, registration) == {"mode": "eager", "reason": reason}


def test_a_switch_that_clang_turns_into_a_relative_table(aot):
    kernels = "".join(f"static __global__ void k{n}(int* out) {{ *out = {n}; }}" for n in range(5))
    cases = "".join(f"case {n}: return (void*)k{n};" for n in range(5))
    source = f"{kernels} void* pick(int n) {{ switch (n) {{ {cases} }} return nullptr; }}"
    path = aot.write("pick.hip", "#include <hip/hip_runtime.h>\n" + source)
    flags = ("--offload-arch=gfx90a", "-fvisibility=default", "-O2", "-shared", "-no-hip-rt")
    run(*HIP, *flags, path, "-o", aot.folder / "libpick.so")
    (unit,) = slim(aot, "libpick.so", targets="gfx90a")["files"][0]["units"]
    assert unit == {"mode": "eager", "reason": "'k0(int*)' has its address in a table"}
