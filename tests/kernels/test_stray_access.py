"""No kernel reads or writes a byte outside its arrays, although most are built unchecked."""

import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import intrinlab as il

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the guards need mprotect")


def with_guard_pages(code):
    code = "from kernels.guard_pages import *\n" + textwrap.dedent(code)
    tests = Path(__file__).parents[1]
    return subprocess.run(
        [sys.executable, "-c", code], cwd=tests, capture_output=True, text=True, timeout=900
    )


@pytest.mark.parametrize("target", ["native", "x86-avx2", "generic"])
def test_every_kernel_stays_inside_its_arrays(target):
    if not il.Target(target).runs_here:
        pytest.skip(f"this CPU cannot run {target}")
    child = with_guard_pages(f"run_every_kernel({target!r})")
    assert child.returncode == 0, f"{child.stdout.splitlines()[-1:]}\n{child.stderr}"


@pytest.mark.parametrize(("end", "read", "write"), [("start", -1, 0), ("end", 0, 7)])
def test_the_guard_catches_a_slip_of_one_byte(end, read, write):
    child = with_guard_pages(f"""
        from intrinlab import te, tir
        die_quietly()
        x, y = (tir.decl_buffer((7,), "uint8", name) for name in "xy")
        i, j = te.var("i"), te.var("j")
        copy = il.build(y.vstore(j, x[i]), [x, y, i, j], checked=False)
        arrays = np.zeros((2, 7), "uint8")
        with guarding({end!r}):
            copy(*arrays, 0, 6)
            copy(*arrays, 6, 0)
            print("inside", flush=True)
            copy(*arrays, {read}, {write})
    """)
    assert child.stdout == "inside\n", child.stderr
    assert -child.returncode in (signal.SIGSEGV, signal.SIGBUS)
