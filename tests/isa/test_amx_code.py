"""Our machine code for AMX, on a CPU that has it, or else under a handler that stands in."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import assert_same, needs_c_compiler, random_values, run_in_child

import intrinlab as il
from intrinlab import kernels, viz

HERE = Path(__file__).parent
PROGRAM = """
import ctypes, sys
sys.path.insert(0, {tests!r})
from isa.products import assert_multiplies, operands_of, product
from support import assert_same, random_values
from intrinlab import kernels
from intrinlab.targets import target

stand_in = ctypes.CDLL({library!r})
is_real = target.may_use_amx("amx-tile")
if not is_real:
    stand_in.install()
    target.may_use_amx = lambda feature: feature.startswith("amx-")
il.set_num_threads(1)
way = dict(target="llvm -mcpu=x86-64-v3 -mattr=+amx-int8,+amx-bf16", engine="native")

for name in ["tdpbssd", "tdpbsud", "tdpbusd", "tdpbuud", "tdpbf16ps"]:
    instruction = isa.lookup(name)
    operands = operands_of(instruction, 12)
    inputs = [te.placeholder((12,), dtype) for dtype in instruction.operand_dtypes]
    out = te.compute((12,), lambda row: instruction(*(x[row] for x in inputs)))
    got = np.zeros_like(operands[0])
    il.build(te.create_schedule(out.op), [*inputs, out], **way)(*operands, got)
    assert_same(got, instruction.evaluate(*operands, engine="portable"), name)

# A product traps if two of its tiles are one register.
signed, ib = isa.lookup("tdpbssd"), tir.ir_builder.create()
A, C = tir.decl_buffer((1,), "int8x1024", "A"), tir.decl_buffer((2,), "int32x256", "C")
first, second = (ib.allocate("int8x1024", 1, scope="local") for _ in range(2))
first[0] = A[0]
second[0] = first[0]
totals = ib.buffer_ptr(C)
totals[0] = signed(signed(totals[0], A[0], A[0]), first[0], first[0])
totals[1] = signed(totals[1], first[0], second[0])
il.build(ib.get(), [A, C], **way)(np.ones((1, 1024), "int8"), got := np.zeros((2, 256), "int32"))
assert (got == [[128], [64]]).all()

s, args, pack = product((19, 16, 70), ("bfloat16", "bfloat16"), 2)
te.auto_tensorize(s, args[-1], way["target"], tile=(1, 1), instructions=[instruction])
assert_multiplies(il.build(s, args, **way), args, pack, (19, 16, 70))

rng = np.random.default_rng(0)
for m, n, depth in [(64, 64, 128), (37, 45, 152), (1, 17, 8)]:
    a, b = random_values(rng, "uint8", (m, depth)), random_values(rng, "int8", (depth, n))
    np.testing.assert_array_equal(kernels.matmul_int8(a, b, **way), a.astype(int) @ b)
print(is_real or ctypes.c_long.in_dll(stand_in, "tile_products").value > 60)
"""


@needs_c_compiler
@pytest.mark.skipif(
    sys.platform != "linux" or not il.Target("x86-avx2").runs_here, reason="it needs Linux on x86"
)
def test_it_gives_what_the_meanings_give(tmp_path):
    library = tmp_path / "amx.so"
    source = HERE / "amx_on_signals.c"
    subprocess.run(["cc", "-O2", "-mfma", "-shared", "-fPIC", source, "-o", library], check=True)
    assert run_in_child(PROGRAM.format(tests=str(HERE.parent), library=str(library))) == "True\n"


def test_a_convolution_is_exact_and_its_totals_stay_in_tiles():
    rng = np.random.default_rng(0)
    x, w = random_values(rng, "int8", (1, 6, 7, 70)), random_values(rng, "uint8", (3, 3, 70, 13))
    with il.record() as ran:
        got = kernels.conv2d_int8(x, w, padding=1, target="x86-amx")
    assert_same(got, kernels.conv2d_int8(x, w, padding=1))
    loop = viz.assembly(ran[-1])
    assert loop.counts["tdpbsud"] and "tilestored" not in loop


def test_the_product_s_loop_only_loads_and_multiplies():
    with il.record() as ran:
        kernels.matmul_int8(np.ones((2, 64), "uint8"), np.ones((64, 32), "int8"), target="x86-amx")
    counts = viz.assembly(ran[0]).counts
    assert (counts["tdpbusd"], counts["tileloadd"], counts["tilestored"]) == (4, 4, 0)
