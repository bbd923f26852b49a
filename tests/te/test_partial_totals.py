"""Reductions in another order: rfactor, and reduction loops that run as lanes or threads."""

import numpy as np
import pytest
from support import every_way, gpu_ways, nodes

import intrinlab as il
from intrinlab import te, tir

TX = te.thread_axis("threadIdx.x")
SIZES = [(0, 5), (3, 0), (1, 1), (3, 31), (5, 33), (2, 70)]

argmax = te.comm_reducer(
    lambda a, b: tuple(
        tir.select((a[1] > b[1]) | ((a[1] == b[1]) & (a[0] < b[0])), x, y)
        for x, y in zip(a, b, strict=True)
    ),
    lambda index, value: (te.max_value(index), te.min_value(value)),
    "argmax",
)


def row_sums(dtype="int32", **options):
    A = te.placeholder((te.size_var("m"), te.size_var("n")), dtype, "A")
    k = te.reduce_axis((0, A.shape[1]), "k")
    B = te.compute(A.shape[:1], lambda i: te.sum(A[i, k], k, **options), "B")
    return te.create_schedule(B.op), A, B


def assert_sums(kernel, start=0, dtype="int32"):
    for shape in SIZES:
        a = np.random.default_rng(0).integers(-99, 99, shape).astype(dtype)
        kernel(a, b := np.full(shape[0], 7, dtype))
        np.testing.assert_array_equal(b, a.sum(1) + start, str(shape))


def lanes(s, B):
    s[B].vectorize(B.op.reduce_axis[0])


def threads(s, B):
    s[B].parallel(B.op.reduce_axis[0])


def threads_and_lanes(s, B):
    outer, inner = s[B].split(B.op.reduce_axis[0], 5)
    s[B].reorder(outer, B.op.axis[0], inner)
    s[B].parallel(outer)
    s[B].vectorize(inner)


def factored_lanes(s, B):
    F = first(s.rfactor(B, s[B].split(B.op.reduce_axis[0], 8)[1], factor_axis=1))
    s[F].compute_at(s[B], B.op.axis[0])
    s[F].reorder(*F.op.reduce_axis, F.op.axis[1])
    s[F].vectorize(F.op.axis[1])


def factored_parts(s, B):
    F = first(s.rfactor(B, s[B].split(B.op.reduce_axis[0], nparts=3)[0]))
    s[F].parallel(F.op.axis[0])


def factored_whole(s, B):
    s.rfactor(B, B.op.reduce_axis[0], -1)


def factored_twice(s, B):
    F = first(s.rfactor(B, s[B].split(B.op.reduce_axis[0], 4)[0]))
    s.rfactor(F, s[F].split(F.op.reduce_axis[0], 3)[1])


def block_per_row(s, B):
    s[B].bind(B.op.axis[0], te.thread_axis("blockIdx.x"))
    s[B].bind(s[B].split(B.op.reduce_axis[0], 6)[1], te.thread_axis("threadIdx.x"))


def rows_of_threads(s, B):
    F = first(s.rfactor(B, s[B].split(B.op.reduce_axis[0], 4)[1]))
    block, row = s[B].split(s[B].op.axis[0], 2)
    tx = te.thread_axis("threadIdx.x")
    s[B].bind(block, te.thread_axis("blockIdx.x"))
    s[B].bind(row, te.thread_axis("threadIdx.y"))
    s[B].bind(s[B].op.reduce_axis[0], tx)
    s[F].compute_at(s[B], s[B].op.reduce_axis[0])
    s[B].set_store_predicate(tx.var.equal(0))


def one_block(s, B):
    s[B].bind(s[B].split(B.op.reduce_axis[0], nparts=3)[0], te.thread_axis("threadIdx.x"))


def first(tensors):
    return tensors[0] if isinstance(tensors, tuple) else tensors


ON_CPUS = [
    lanes, threads, threads_and_lanes, factored_lanes, factored_parts, factored_whole,
    factored_twice,
]  # fmt: skip
ON_GPUS = [block_per_row, rows_of_threads, one_block]


@every_way
@pytest.mark.parametrize("schedule", ON_CPUS)
def test_sums_start_once_from_init(schedule, way):
    s, A, B = row_sums(init=1000)
    schedule(s, B)
    assert_sums(il.build(s, [A, B], **way), 1000)


@gpu_ways
@pytest.mark.parametrize("schedule", ON_GPUS)
def test_threads_of_a_block_sum_together(schedule, way):
    s, A, B = row_sums("float32", init=3)
    schedule(s, B)
    assert_sums(il.build(s, [A, B], **way), 3, "float32")


@pytest.mark.parametrize("schedule", ON_CPUS + ON_GPUS)
def test_argmax_with_a_condition(schedule):
    A = te.placeholder((5, te.size_var("n")), "float32", "A")
    k = te.reduce_axis((2, A.shape[1]), "k")
    where, best = te.compute((5,), lambda i: argmax((k, A[i, k]), k, where=k % 3 != 0), "best")
    s = te.create_schedule(where.op)
    schedule(s, where)
    options = {"target": "cuda", "engine": "portable"} if schedule in ON_GPUS else {}
    kernel = il.build(s, [A, where, best], **options)
    for n in (3, 40, 77):
        a = np.random.default_rng(n).integers(0, 9, (5, n)).astype("float32")
        kernel(a, index := np.zeros(5, "int64"), value := np.zeros(5, "float32"))
        counted = np.where((np.arange(n) >= 2) & (np.arange(n) % 3 != 0), a, -1)
        np.testing.assert_array_equal(index, counted.argmax(1))
        np.testing.assert_array_equal(value, counted.max(1))


@pytest.mark.parametrize("schedule", [lanes, threads, factored_lanes, factored_parts])
def test_ranges_that_come_from_data_and_an_init_for_each_element(schedule):
    ends, A = te.placeholder((5,), "int64", "ends"), te.placeholder((90,), "int32", "A")

    def row(i):
        k = te.reduce_axis((ends[i], ends[i + 1]), "k")
        return te.sum(A[k], k, init=A[i] * 100)

    B = te.compute((4,), row, "B")
    s = te.create_schedule(B.op)
    schedule(s, B)
    a, cuts = np.arange(90, dtype="int32"), [1, 1, 40, 38, 90]
    il.build(s, [ends, A, B])(cuts, a, b := np.zeros(4, "int32"))
    assert b.tolist() == [a[cuts[i] : cuts[i + 1]].sum() + 100 * i for i in range(4)]


@gpu_ways
def test_a_block_reduces_a_row_and_then_uses_the_total(way):
    s, A, B = row_sums()
    C = te.compute(A.shape, lambda i, j: A[i, j] - B[i], "C")
    s, tx = te.create_schedule(C.op), te.thread_axis("threadIdx.x")
    s[C].bind(C.op.axis[0], te.thread_axis("blockIdx.x"))
    s[C].bind(s[C].split(C.op.axis[1], 4)[1], tx)
    s[B].compute_at(s[C], C.op.axis[0])
    s[B].bind(s[B].split(B.op.reduce_axis[0], 4)[1], tx)
    a = np.arange(33, dtype="int32").reshape(3, 11)
    il.build(s, [A, C], **way)(a, c := np.zeros_like(a))
    np.testing.assert_array_equal(c, a - a.sum(1, keepdims=True))


@pytest.mark.parametrize("schedule", [lanes, threads])
def test_a_float_sum_keeps_its_order_unless_told(schedule):
    s, A, B = row_sums("float32")
    schedule(s, B)
    with pytest.raises(il.ScheduleError, match=r"fast_math=True, or .* s.rfactor\(B"):
        il.lower(s, [A, B])
    assert_sums(il.build(s, [A, B], fast_math=True), dtype="float32")


def test_a_schedule_that_nobody_keeps_is_answered_at_once():
    """Released lessons show the refusal in this way."""
    _, _, B = row_sums("float32")
    with pytest.raises(il.ScheduleError, match="k is a reduction axis"):
        te.create_schedule(B.op)[B].parallel(B.op.reduce_axis[0])


def test_any_new_float_may_round():
    A, k = te.placeholder((100,)), te.reduce_axis((0, 100))
    B = te.compute((), lambda: te.comm_reducer(te.hypot, lambda _: 0, "norm")(A[k], k))
    s = te.create_schedule(B.op)
    s[B].vectorize(k)
    with pytest.raises(il.ScheduleError, match="a float norm in another order"):
        il.lower(s, [A, B])


def test_a_factor_given_at_run_time_is_still_checked():
    s, A, B = row_sums()
    factor = te.var("factor")
    s.rfactor(B, s[B].split(B.op.reduce_axis[0], factor)[1])
    with pytest.raises(il.KernelError, match="not positive"):
        il.build(s, [A, B, factor])([[1, 2]], np.zeros(1, "int32"), 0)


def test_full_tiles_of_a_factored_sum_have_no_mask():
    s, A, B = row_sums("float32")
    factored_lanes(s, B)
    loads = [x for x in nodes(il.lower(s, [A, B]), tir.Load) if x.buffer is A]
    assert sorted((x.dtype.lanes, x.predicate is None) for x in loads) == [(8, False), (8, True)]


@pytest.mark.parametrize("schedule", [lanes, factored_lanes, rows_of_threads])
def test_check_accepts_the_new_order(schedule):
    s, A, B = row_sums("float32")
    schedule(s, B)
    assert il.check(il.build(s, [A, B], fast_math=True), trials=24)


@pytest.mark.parametrize(
    ("schedule", "reason"),
    [
        (lambda s, B, i, k: s.rfactor(B, i), "i is not a reduction axis"),
        (lambda s, B, i, k: s.rfactor(B, k, 2), "factor_axis must be"),
        (lambda s, B, i, k: s[B].bind(k, te.thread_axis("blockIdx.x")), "threads of one block"),
        (lambda s, B, i, k: s[B].bind(k, te.thread_axis("threadIdx.x")), "need a fixed number"),
        (lambda s, B, i, k: s[B].set_store_predicate(k < 2), "only the axes of the stage's own"),
        (lambda s, B, i, k: [s[B].bind(x, TX) for x in (i, k)], "cannot be both bound"),
        (lambda s, B, i, k: s[B].set_store_predicate(False), "no thread would store"),
    ],
)
def test_refusals(schedule, reason):
    s, A, B = row_sums()
    with pytest.raises(il.Error, match=reason):
        schedule(s, B, *B.op.axis, *B.op.reduce_axis)
        il.lower(s, [A, B])


def test_a_store_predicate_masks_an_output_that_nothing_reads():
    s, A, B = row_sums()
    s[B].set_store_predicate(B.op.axis[0] % 2 == 0)
    il.build(s, [A, B])(np.ones((3, 4), "int32"), b := np.full(3, 9, "int32"))
    assert b.tolist() == [4, 9, 4]
    C = te.compute(B.shape, lambda i: B[i], "C")
    s = te.create_schedule(C.op)
    s[B].set_store_predicate(B.op.axis[0] % 2 == 0)
    with pytest.raises(il.ScheduleError, match="C would read what is not stored"):
        il.lower(s, [A, C])
