"""Small real code objects, assembled in a tenth of the time that compiling HIP takes."""

import functools
import subprocess
import tempfile
from pathlib import Path

KERNEL = """
.text
.globl {symbol}
.p2align 8
.type {symbol},@function
{symbol}:
  s_mov_b32 s0, {mark}
  s_endpgm
.rodata
.p2align 6
.amdhsa_kernel {symbol}
  .amdhsa_next_free_vgpr 4
  .amdhsa_next_free_sgpr 8
  {accumulators}
.end_amdhsa_kernel
"""

METADATA = """
  - .name: {symbol}
    .symbol: {symbol}.kd
    .args:
      - {{ .offset: 0, .size: 8, .value_kind: global_buffer, .address_space: global }}
      - {{ .offset: 8, .size: 4, .value_kind: by_value }}
    .kernarg_segment_size: 12
    .kernarg_segment_align: 8
    .wavefront_size: 64
    .max_flat_workgroup_size: 256
"""

RESOURCES = {
    "sgpr_count": 8,
    "vgpr_count": 4,
    "group_segment_fixed_size": 0,
    "private_segment_fixed_size": 0,
}


@functools.cache
def code_object(target_id, *symbols, mark=0, version=5, described=None, **resources):
    """An object whose kernels each take a pointer and an int. `mark` changes its bytes.

    The metadata describes the kernels in `described`, by default all.
    """
    accumulators = (
        ".amdhsa_accum_offset 4"
        if target_id.startswith(("gfx90a", "gfx94", "gfx95", "gfx9-4"))
        else ""
    )
    source = "".join(KERNEL.format(symbol=s, mark=mark, accumulators=accumulators) for s in symbols)
    source += ".amdgpu_metadata\n---\namdhsa.version: [1, 2]\namdhsa.kernels:"
    stated = "".join(f"    .{name}: {value}\n" for name, value in (RESOURCES | resources).items())
    source += "".join(METADATA.format(symbol=symbol) + stated for symbol in described or symbols)
    source += "...\n.end_amdgpu_metadata\n"
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "kernel.co")
        command = ["clang-22", "--target=amdgcn-amd-amdhsa", f"-mcpu={target_id}"]
        command += [f"-mcode-object-version={version}", "-x", "assembler", "-", "-o", output]
        subprocess.run(command, input=source, text=True, check=True)
        return output.read_bytes()
