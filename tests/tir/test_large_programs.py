"""Large programs compile, and absurd ones are refused before any work is done."""

import sys

import numpy as np
import pytest
from support import WAYS

import intrinlab as il
from intrinlab import te, tir


@pytest.mark.parametrize("name", [name for name in WAYS if name != "generic"])
def test_a_sum_of_2000_terms(name):
    limit = sys.getrecursionlimit()
    A = te.placeholder((2000,), "int32", "A")
    B = te.compute((1,), lambda _: sum(A[k] for k in range(2000)), "B")
    b = np.zeros(1, "int32")
    il.build(te.create_schedule(B.op), [A, B], **WAYS[name])(np.arange(2000, dtype="int32"), b)
    assert b[0] == 1999 * 1000
    assert sys.getrecursionlimit() == limit


@pytest.mark.parametrize("way", [{"engine": "interpreter"}, {}], ids=["interpreter", "native"])
def test_a_shared_subexpression_is_worked_out_once(way):
    def mix(x):
        for _ in range(50):
            x = x * x + (x >> 3)
        return x

    A = te.placeholder((3,), "uint32", "A")
    B = te.compute((3,), lambda i: mix(A[i]), "B")
    a, b = np.array([3, 77, 2**32 - 5], "uint32"), np.zeros(3, "uint32")
    il.build(te.create_schedule(B.op), [A, B], **way)(a, b)
    assert b.tolist() == mix(a).tolist()


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: sum([tir.Var("x")] * 10**6), "levels deep.*use a reduction"),
        (lambda: tir.Ramp(0, 1, 10**9), "lanes must be between 2 and 1024"),
        (lambda: te.placeholder((2**40, 2**40)), "more than the limit"),
        (lambda: te.placeholder((-1,)), "negative size"),
    ],
)
def test_refused(make, reason):
    with pytest.raises(il.ArgumentValueError, match=reason):
        make()
