"""Names are labels: any string will do, and two things may share one."""

import ast

import numpy as np
import pytest
from support import assert_same, every_way

import intrinlab as il
from intrinlab import te

NAMES = ["a b", "int", "é", "<b>", "", "1st", "for", "x²", '*/"\\\n%s', "malloc", "NULL", "A"]


def chain(name_of):
    """Each size, scalar, input, stage and reduction axis gets a name, and every name is reused."""
    n, scale = te.size_var(name_of(0)), te.var(name_of(1), "int32")
    source = last = te.placeholder((n,), "int32", name_of(2))
    for stage in range(len(NAMES)):
        k = te.reduce_axis((0, 2), name_of(stage))
        last = te.compute(
            (n,), lambda i, T=last, k=k: te.sum(T[(i + k) % n] * scale, k), name_of(stage)
        )
    return te.create_schedule(last.op), [source, scale, last]


@every_way
@pytest.mark.parametrize("name_of", [NAMES.__getitem__, lambda _: "i"], ids=["odd", "duplicate"])
def test_names_do_not_change_the_result(way, name_of):
    expected = a = np.arange(5, dtype="int32")
    for _ in NAMES:
        expected = (expected + np.roll(expected, -1)) * 3
    out = np.zeros_like(a)
    il.build(*chain(name_of), **way)(a, 3, out)
    assert_same(out, expected)


@every_way
@pytest.mark.parametrize("name", ["a b", "int", "é", "<b>", "malloc"])
def test_the_kernels_own_name_and_names_in_messages(way, name):
    A, index = te.placeholder((2,), "int32", name), te.var(name)
    B = te.compute((1,), lambda _: A[index], name)
    kernel = il.build(te.create_schedule(B.op), [A, index, B], name=name, **way)
    a, b = np.array([5, 6], "int32"), np.zeros(1, "int32")
    kernel(a, 1, b)
    assert b[0] == 6
    with pytest.raises(il.Error, match=f"out of bounds for {name},"):
        kernel(a, 2, b)


def test_the_printed_program_is_still_python():
    (function,) = ast.parse(str(il.lower(*chain(NAMES.__getitem__), name="a b"))).body
    assert len({arg.arg for arg in function.args.args}) == 3
