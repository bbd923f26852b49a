"""What a call costs, and how long a new process takes to build and run its first kernel."""

from __future__ import annotations

import compileall
import statistics
import subprocess
import sys
from pathlib import Path

import numpy as np
from tables import print_table

import intrinlab as il
from intrinlab import bench, te

PROGRAM = """
import time
import numpy as np
a, b, c = np.ones((3, 1000), np.float32)
start = time.perf_counter()
{}
assert (c == 2).all()
print(time.perf_counter() - start)
"""
FIRST_CALLS = {
    "intrinlab": """
import intrinlab as il
from intrinlab import te
n = te.var("n")
A, B = te.placeholder((n,), name="A"), te.placeholder((n,), name="B")
C = te.compute((n,), lambda i: A[i] + B[i])
il.build(te.create_schedule(C.op), [A, B, C])(a, b, c)
""",
    "Halide": """
import halide as hl
i, add = hl.Var(), hl.Func()
add[i] = hl.Buffer(a)[i] + hl.Buffer(b)[i]
add.realize(hl.Buffer(c))
""",
    "intrinlab's `matmul_int8`": """
from intrinlab import kernels
c = kernels.matmul_int8(np.ones((64, 64), np.uint8), 2 * np.eye(64, dtype=np.int8))
""",
}


def call_cost() -> None:
    n = te.var("n")
    A, B = te.placeholder((n,), name="A"), te.placeholder((n,), name="B")
    C = te.compute((n,), lambda i: A[i] + B[i])
    x = te.var("x", "float32")
    D = te.compute((n,), lambda i: A[i] + x)
    shift, one = il.build(te.create_schedule(D.op), [A, x, D]), np.float32(1)
    entries = {
        "an empty Python function": lambda a, b, c: None,
        "a kernel that adds one element": il.build(te.create_schedule(C.op), [A, B, C]),
        "one that adds a Python float": lambda a, b, c: shift(a, 1.0, c),
        "one that adds a NumPy scalar": lambda a, b, c: shift(a, one, c),
    }
    arrays = [np.ones(1, np.float32) for _ in range(3)]
    result = bench.compare(
        entries, *arrays, expected=2 * arrays[0], unchecked=[*entries][:1], seconds=1
    )
    rows = ([name, f"{result[name].median * 1e6:.2f}"] for name in entries)
    print_table(["One call of", "µs"], *rows)


def start_up() -> None:
    compileall.compile_dir(Path(il.__file__).parent, quiet=1)  # as pip does when it installs
    times: dict[str, list[float]] = {name: [] for name in FIRST_CALLS}
    for _ in range(9):
        for name, code in FIRST_CALLS.items():
            times[name].append(
                float(subprocess.check_output([sys.executable, "-c", PROGRAM.format(code)]))
            )
    rows = ([name, f"{statistics.median(samples):.2f}"] for name, samples in times.items())
    print_table(["Import, build and run, after NumPy's import", "Seconds"], *rows)


if __name__ == "__main__":
    call_cost()
    start_up()
