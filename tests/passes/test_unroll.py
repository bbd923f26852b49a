"""Unrolling."""

import numpy as np
import pytest
from support import every_way, nodes

import intrinlab as il
from intrinlab import te, tir


@every_way
@pytest.mark.parametrize("stop", [1, 2, 3, 6])
def test_turns_keep_their_order_and_their_own_locals(way, stop):
    ib = tir.ir_builder.create()
    A = ib.buffer_ptr(tir.decl_buffer((6,), "int64", "A"))
    with ib.for_range(2, stop, kind="unroll") as i:
        T = ib.allocate("int64", (i,), "T")
        T[i - 1] = ib.let("previous", A[i - 1])
        A[i] = T[i - 1] * i
    assert not nodes(il.lower(ib.get(), [A]), tir.For)
    a = np.ones(6, "int64")
    il.build(ib.get(), [A], **way)(a)
    assert a.tolist() == [1, 1, 2, 6, 24, 120][:stop] + [1] * (6 - stop)


@pytest.mark.parametrize(
    ("shape", "reason"),
    [
        ((te.var("n"),), "n, is not a constant"),
        ((10**9,), "1000000000 statements"),
        ((1000, 10), "10000 statements"),
    ],
)
def test_refused_with_a_repair(shape, reason):
    B = te.compute(shape, lambda *indices: indices[0], "B")
    s = te.create_schedule(B.op)
    for axis in B.op.axis:
        s[B].unroll(axis)
    with pytest.raises(il.CompileError, match=f"(?s)cannot unroll i0.*{reason}.*Split it"):
        il.lower(s, [B])
