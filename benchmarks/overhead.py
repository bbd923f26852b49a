"""What a call costs, and how long a new process takes to build and run a vector add."""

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
ADDS = {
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
}


def call_cost() -> None:
    n = te.var("n")
    A, B = te.placeholder((n,), name="A"), te.placeholder((n,), name="B")
    C = te.compute((n,), lambda i: A[i] + B[i])
    entries = {
        "an empty Python function": lambda a, b, c: None,
        "a kernel that adds one element": il.build(te.create_schedule(C.op), [A, B, C]),
    }
    arrays = [np.ones(1, np.float32) for _ in range(3)]
    result = bench.compare(
        entries, *arrays, expected=2 * arrays[0], unchecked=[*entries][:1], seconds=1
    )
    rows = ([name, f"{result[name].median * 1e6:.2f}"] for name in entries)
    print_table(["One call of", "µs"], *rows)


def start_up() -> None:
    compileall.compile_dir(Path(il.__file__).parent, quiet=1)  # as pip does when it installs
    times: dict[str, list[float]] = {name: [] for name in ADDS}
    for _ in range(9):
        for name, add in ADDS.items():
            times[name].append(
                float(subprocess.check_output([sys.executable, "-c", PROGRAM.format(add)]))
            )
    rows = ([name, f"{statistics.median(samples):.2f}"] for name, samples in times.items())
    print_table(["Import, build and run, after NumPy's import", "Seconds"], *rows)


if __name__ == "__main__":
    call_cost()
    start_up()
