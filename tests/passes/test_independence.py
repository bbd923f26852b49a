"""A hand-written vector or parallel loop gives the serial loop's result, or is refused."""

import numpy as np
import pytest
from support import assert_same, nodes

import intrinlab as il
from intrinlab import te, tir

pytestmark = pytest.mark.filterwarnings("error")


def built(write, kind, turns=8, **options):
    ib, k = tir.ir_builder.create(), te.var("k")
    B, J = (ib.buffer_ptr(tir.decl_buffer((400,), "int64", name)) for name in "BJ")
    with ib.for_range(0, 3, "outer") as outer, ib.for_range(0, turns, kind=kind) as i:
        write(ib, B, J, outer=outer, i=i, k=k)
    return il.build(ib.get(), [B, J, k], **options)


def assert_as_serial(write, kind, turns=8, scalars=(0,)):
    kernels = built(write, kind, turns), built(write, "serial", turns)
    for k in scalars:
        results = [np.arange(400) ** 2 for _ in kernels]
        for kernel, b in zip(kernels, results, strict=True):
            kernel(b, np.arange(400) * 7 % 5, k)
        assert_same(*results, f"k = {k}")
    return kernels[0].lowered


def columns(ib, B, J, i, **_):
    with ib.for_range(0, 3, "j") as j:
        B[j * 8 + i] += j


def rows(ib, B, J, i, **_):
    with ib.for_range(0, 3, "j") as j:
        B[i * 3 + j] += B[i * 3]


def tiles(ib, B, J, i, **_):
    with ib.for_range(0, 5, "j") as j:
        B[i % 4 * 20 + i // 4 * 5 + j] += i


def from_a_start_in_memory(ib, B, J, i, **_):
    B[ib.let("start", J[1]) + J[2] + i] += 1


def one_turn_only(ib, B, J, i, **_):
    with ib.if_scope(i < 4):
        B[i] = B[i + 4]


@pytest.mark.parametrize("kind", ["vectorize", "parallel"])
@pytest.mark.parametrize("write", [columns, rows, tiles, from_a_start_in_memory, one_turn_only])
def test_what_is_proved_apart_gets_no_test(write, kind):
    lowered = assert_as_serial(write, kind)
    assert lowered["independence"] is lowered["partition_tails"]


def by_a_scalar(ib, B, J, i, k, **_):
    B[i + 20] += B[i + 20 + k]


def with_a_stride(ib, B, J, i, k, **_):
    B[i * k + 100] += i


def by_an_outer_loop(ib, B, J, i, outer, **_):
    B[i] -= B[outer * 5]


@pytest.mark.parametrize("kind", ["vectorize", "parallel"])
@pytest.mark.parametrize("write", [by_a_scalar, with_a_stride, by_an_outer_loop])
def test_what_scalars_decide_is_tested_as_it_runs(write, kind):
    lowered = assert_as_serial(write, kind, scalars=(-9, -8, -7, -1, 0, 1, 7, 8))
    kinds = {x.kind for x in nodes(lowered["independence"], tir.For) if x.loop_var.name == "i"}
    assert len(kinds) == 2


def test_a_long_loop_runs_in_order_only_where_it_must():
    def write(ib, B, J, i, **_):
        B[i] -= B[1]

    stores = nodes(assert_as_serial(write, "vectorize", 300), tir.Store)
    assert {store.value.dtype.lanes > 1 for store in stores} == {True, False}


def overlapping_rows(ib, B, J, i, **_):
    with ib.for_range(0, 3, "j") as j:
        B[i + j] = i


def two_scatters(ib, B, J, i, **_):
    B[J[i]] = i
    B[J[i + 11]] = -i


def overlapping_vectors(ib, B, J, i, **_):
    B[tir.Ramp(i, 1, 2)] += 1


@pytest.mark.parametrize("kind", ["vectorize", "parallel"])
@pytest.mark.parametrize("write", [overlapping_rows, two_scatters, overlapping_vectors])
def test_what_cannot_be_told_runs_in_order_and_says_so(write, kind):
    with pytest.warns(UserWarning, match="may share an element of B, so they run in order"):
        assert_as_serial(write, kind)
    lowered = built(write, kind, checked=False).lowered
    assert lowered["independence"] is lowered["partition_tails"]


def test_a_users_pass_is_not_trusted_to_keep_turns_apart():
    A = te.placeholder((9,), "int32", "A")
    B = te.compute((8,), lambda i: A[i], "B")
    s = te.create_schedule(B.op)
    s[B].vectorize(B.op.axis[0])

    def read_the_neighbour(body):
        return tir.ir_transform(body, None, lambda x: B[7 - x.indices[0]], ["Load"])

    with pytest.raises(il.CompileError, match="cannot vectorize i"):
        il.lower(s, [A, B], passes=[read_the_neighbour])
