"""A library that the first release exported still loads and runs."""

import sysconfig
from pathlib import Path

import numpy as np
import pytest

import intrinlab as il

LIBRARY = Path(__file__).with_name("released") / "libgather.so"


@pytest.mark.skipif(sysconfig.get_platform() != "linux-x86_64", reason="it is for x86-64 Linux")
def test_its_parallel_loop_sizes_scalar_and_check_all_work():
    gather, table = il.load_module(LIBRARY), np.float32([1, 2, 3, 4, 5])
    for count in (0, 1, 10_007):
        rows, out = np.arange(count, dtype="int32") % 5, np.zeros(count, "float32")
        gather(table, rows, 0.5, out)
        np.testing.assert_array_equal(out, table[rows] / 2)
    rows[-1] = 5
    with pytest.raises(il.KernelError, match="out of bounds for table"):
        gather(table, rows, 0.5, out)
    with pytest.raises(il.ArgumentValueError, match=r"out must have shape \(2,\)"):
        gather(table, [0, 1], 0.5, out)
