"""Kinds of fault that other tensor compilers and vision libraries have shipped.

Each test is named for the right behaviour, and its docstring says how the wrong one looks.
"""

import operator

import numpy as np
import pytest
from kernels.integer_references import on, on_each
from support import assert_same, elementwise, every_way, gpu_ways, needs_opencl, nodes, on_vectors

import intrinlab as il
from intrinlab import kernels, te, tir
from intrinlab.kernels import logic

scalar_and_vector = pytest.mark.parametrize("lanes", [None, 4], ids=["scalar", "vector"])
both_engines = pytest.mark.parametrize("engine", ["native", "interpreter"])
COMPARISONS = {
    "less": operator.lt, "less_equal": operator.le, "greater": operator.gt,
    "greater_equal": operator.ge, "equal": operator.eq, "not_equal": operator.ne,
}  # fmt: skip


@pytest.fixture(params=["native", "interpreter"])
def kept(request):
    def suppress(boxes, scores, dtype="float32", threshold=0.5, **options):
        arrays = np.array(boxes, dtype).reshape(-1, 4), np.array(scores, "float32")
        return kernels.nms(*arrays, threshold, engine=request.param, **options).tolist()

    return suppress


def test_nms_gives_a_tie_to_the_first_box(kept):
    """An unstable sort lets each device pick its own winner."""
    boxes = [[0, 0, 10, 10], [1, 0, 11, 10], [0, 1, 10, 11]]
    assert kept(boxes, [0.5] * 3) == [0]
    assert kept(boxes * 50, [0.5] * 150) == [0]


def test_nms_keeps_a_box_whose_iou_equals_the_threshold(kept):
    """With `>=` in place of `>`, the second box goes."""
    boxes = [[0, 0, 4, 2], [0, 0, 2, 2]]
    assert kept(boxes, [0.9, 0.8]) == [0, 1]
    assert kept(boxes, [0.9, 0.8], threshold=0.4999) == [0]


def test_nms_measures_float16_boxes_in_float32(kept):
    """An area of 90,000 is infinite in float16, which makes the IoU NaN and keeps both."""
    assert kept([[0, 0, 300, 300], [0, 0, 300, 290]], [0.9, 0.8], "float16") == [0]


def test_nms_gives_a_box_without_area_once(kept):
    """Such a box does not suppress itself, so a loop that counts on that repeats it."""
    boxes = [[0, 0, 2, 2], [4, 4, 4, 6], [8, 8, 9, 9]]
    assert kept(boxes, [0.9, 0.8, 0.7], max_output=10) == [0, 1, 2]
    assert kept([*boxes, boxes[1]], [0.9, 0.8, 0.7, 0.6]) == [0, 1, 2, 3]


@pytest.mark.parametrize("score_threshold", [0, None])
def test_nms_drops_a_nan_score(kept, score_threshold):
    """NaN has no place in an order, and a sort that assumes one can run off its array."""
    boxes = [[0, 0, 2, 2], [0, 0, 2, 2], [5, 5, 6, 6]]
    assert kept(boxes, [np.nan, 0.9, 0.8], score_threshold=score_threshold) == [1, 2]


def test_nms_of_no_valid_box_is_empty(kept):
    assert kept([], []) == []
    assert kept([[0, 0, 1, 1], [2, 2, 3, 3]], [0.2, 0.1], score_threshold=0.5) == []


@pytest.fixture
def stale_memory(monkeypatch):
    """Fresh arrays hold 99, so that a result which is never written shows."""
    monkeypatch.setattr(np, "empty", lambda shape, dtype=float: np.full(shape, 99, dtype))
    monkeypatch.setattr(np, "empty_like", lambda array: np.full_like(array, 99))


@gpu_ways
def test_with_no_valid_box_every_output_is_written(way, stale_memory):
    """An early exit leaves in the output whatever was there."""
    data = np.float32([[[0, 0.2, 0, 0, 1, 1], [1, 0.1, 2, 2, 3, 3]]])
    count, boxes, indices = kernels.get_valid_counts(data, 0.5, **way)
    assert count.tolist() == [0] and indices.tolist() == [[-1, -1]]
    assert_same(boxes, np.full_like(data, -1))


@pytest.mark.parametrize("target", ["native", pytest.param("opencl", marks=needs_opencl)])
def test_valid_counts_are_the_same_on_every_run(target, stale_memory):
    """Threads that race to zero a count and to add to it, or for a row, are right only mostly."""
    data = np.zeros((2, 3000, 6), "float32")
    data[:, ::2, 1] = 1
    for _ in range(20):
        count, _, indices = kernels.get_valid_counts(data, 0, target=target)
        assert count.tolist() == [1500, 1500]
        assert indices.tolist() == [[*range(0, 3000, 2)] + [-1] * 1500] * 2


def test_a_byte_product_saturates_only_when_asked():
    """`pmaddubsw` adds pairs in 16 bits, so using it unasked makes targets disagree."""
    a, b = np.uint8([200, 200, 0, 0]), np.tile(np.int8([[100], [100], [0], [0]]), 17)
    for target in ("native", "x86-avx2"):
        assert kernels.matmul_int8(a, b, target=target).tolist() == [40000] * 17
    assert kernels.matmul_int8(a, b, saturating=True, target="x86-avx2").tolist() == [32767] * 17


@on_each("native", "arm64-neon")
@pytest.mark.parametrize(("rounding", "expected"), [("single", 2), ("neon", 3)])
def test_a_vector_and_its_tail_round_alike(way, rounding, expected):
    """NEON rounds twice, so a scalar tail that rounds once gives equal inputs unequal results."""
    for count in (5, 69):
        got = kernels.requantize([8] * count, 1288490189, -1, rounding=rounding, **way)
        assert got.tolist() == [expected] * count


def test_the_intrinsic_rounds_once_on_arm_too():
    def scale(x):
        return tir.q_multiply_shift(x, 1288490189, 31, -1)

    eights = np.full(5, 8, "int32")
    assert elementwise(scale, eights, lanes=4, **on("arm64-neon")).tolist() == [2] * 5


def test_requantization_gives_the_nearest_integer_by_default():
    """Rounding twice takes -2.4 to -2.5, and then to -3."""
    scale = kernels.quantize_multiplier(0.3)
    assert kernels.requantize([-8], *scale).tolist() == [-2]
    assert kernels.requantize([-8], *scale, rounding="tflite").tolist() == [-3]


@every_way
def test_tensorize_after_a_split_that_does_not_divide(way):
    """The tail's guard stops the match, or is dropped and the last tile overruns."""
    x, A = te.placeholder((16,), "int32", "x"), te.placeholder((19,), "int32", "A")
    y, B = te.compute((16,), lambda i: x[i] + 1), te.compute((19,), lambda i: A[i] + 1)
    add = te.decl_tensor_intrin(
        y.op, lambda ins, outs: outs[0].vstore(0, ins[0].vload(0, "int32x16") + 1)
    )
    s = te.create_schedule(B.op)
    s[B].tensorize(s[B].split(B.op.axis[0], 16)[1], add)
    assert "int32x16" in [store.value.dtype for store in nodes(il.lower(s, [A, B]), tir.Store)]
    padded = np.zeros(32, "int32")
    il.build(s, [A, B], **way)(np.arange(19, dtype="int32"), padded[:19])
    assert padded.tolist() == [*range(1, 20)] + [0] * 13


@both_engines
@pytest.mark.parametrize("kind", ["vectorized", "vthread", "cthread"])
def test_else_branches_survive(engine, kind):
    """A pass that rebuilds an `if` from its condition and its first branch writes nothing."""
    B, i, flag = tir.decl_buffer((4,), "int32", "B"), tir.Var("i"), te.var("flag", "bool")
    branch = tir.IfThenElse(flag, B.vstore(i, 1), B.vstore(i, 2))
    loop = tir.For(i, 0, 4, tir.ForKind.VECTORIZED, branch)
    if kind != "vectorized":
        loop = tir.For(i, 0, 4, tir.ForKind.THREAD_BINDING, branch, kind)
    kernel, b = il.build(loop, [flag, B], engine=engine), np.zeros(4, "int32")
    for value, expected in [(False, 2), (True, 1)]:
        kernel(value, b)
        assert b.tolist() == [expected] * 4


@every_way
@scalar_and_vector
def test_division_floors(way, lanes):
    """The hardware truncates, which differs for a negative operand."""

    def formulas(n):
        return [f(n, by) for by in (3, 4, -5) for f in (operator.floordiv, operator.mod)]

    n = np.int32([-7, -1, 7, 13, -(2**31), 2**31 - 1])
    results = elementwise(formulas, n, lanes=lanes, **way)
    assert [result[:3].tolist() for result in results[:2]] == [[-3, -1, 2], [2, 2, 1]]
    assert_same(np.array(results), np.array(formulas(n)))


@every_way
def test_a_flat_index_does_not_overflow_32_bits(way):
    """It wraps to a negative number, which is below the size and so passes for valid."""
    huge = tir.decl_buffer((50_000, 50_000), "int8")
    offset = elementwise(lambda i: huge[i, i].offset, np.int32([49_999]), **way)
    assert offset.tolist() == [2_499_999_999]


@every_way
@scalar_and_vector
def test_floats_are_not_simplified_like_integers(way, lanes):
    """`x - x` and `x * 0` are not 0 for infinity or NaN, nor is `x + 0` the same as -0."""
    x = np.float32([1, np.inf, np.nan, -0.0, -2])
    results = elementwise(lambda x: (x - x, x * 0, x + 0), x, lanes=lanes, **way)
    expected = [[0, np.nan, np.nan, 0, 0], [0, np.nan, np.nan, -0.0, -0.0], [*x[:3], 0, -2]]
    assert_same(np.array(results), np.float32(expected))


@every_way
@scalar_and_vector
def test_if_then_else_guards_a_padded_load(way, lanes):
    """Evaluating both values reads before and after A, which every way here would refuse."""
    A = te.placeholder((3,), "int32", "A")
    B = te.compute((5,), lambda i: te.if_then_else(te.all(i >= 1, i < 4), A[i - 1], 0))
    s = te.create_schedule(B.op)
    if lanes:
        s[B].vectorize(s[B].split(B.op.axis[0], lanes)[1])
    il.build(s, [A, B], **way)(np.int32([5, 6, 7]), b := np.ones(5, "int32"))
    assert b.tolist() == [0, 5, 6, 7, 0]


def test_select_does_not_pretend_to_guard_a_load():
    A = te.placeholder((3,), "int32", "A")
    B = te.compute((4,), lambda i: tir.select(i >= 1, A[i - 1], 0))
    with pytest.raises(il.CompileError, match="out of bounds for A"):
        il.lower(te.create_schedule(B.op), [A, B])


@every_way
@scalar_and_vector
def test_a_comparison_is_stored_as_a_byte(way, lanes):
    """LLVM packs a vector of one-bit values into bits, and x86 makes true 255."""
    a, b = np.int32([1, 5, 3, 9]), np.int32([2, 2, 3, 0])
    assert elementwise(operator.gt, a, b, lanes=lanes, **way).tobytes() == bytes([0, 1, 0, 1])


@every_way
def test_reinterpret_keeps_the_bytes(way):
    one = elementwise(lambda x: tir.reinterpret("float32", x), np.int32([0x3F800000]), **way)
    assert one.tolist() == [1.0]
    assert on_vectors(lambda x: tir.reinterpret("int32", x), np.uint8([1, 2, 3, 4]), **way) == (
        67305985
    )
    a = np.uint8([0, 0, 0x20, 0x40, 9, 8, 7, 0x86])
    for dtype in ("float32x2", "uint16x4"):
        got = on_vectors(lambda x, dtype=dtype: tir.reinterpret(dtype, x), a, **way)
        assert_same(got, a.view(dtype.partition("x")[0]))


@pytest.mark.parametrize(
    ("source", "target"), [("int32", "float64"), ("uint8x4", "int32x4"), ("int64x2", "int64")]
)
def test_reinterpret_refuses_another_width(source, target):
    with pytest.raises(il.ArgumentTypeError, match="widths must be equal"):
        tir.reinterpret(target, tir.Var("x", source))


@every_way
@scalar_and_vector
def test_nan_is_only_ever_unequal(way, lanes):
    """Writing `a <= b` as `not a > b` makes it true."""
    x, y = np.float32([1, np.nan, np.nan, 1]), np.float32([np.nan, np.nan, 1, np.nan])
    results = elementwise(
        lambda *xy: [f(*xy) for f in COMPARISONS.values()], x, y, lanes=lanes, **way
    )
    assert np.array(results).tolist() == [[False] * 4] * 5 + [[True] * 4]


@pytest.mark.parametrize("name", COMPARISONS)
def test_the_logic_kernels_against_nan_and_with_a_number_on_the_left(name):
    x, kernel = np.float32([1, 2, 3]), getattr(logic, name)
    assert kernel(np.float32([1, np.nan]), np.float32([np.nan] * 2)).tolist() == (
        [name == "not_equal"] * 2
    )
    assert kernel(2, x).tolist() == [COMPARISONS[name](2, value) for value in (1, 2, 3)]


@every_way
@scalar_and_vector
def test_a_number_on_the_left_of_a_comparison_stays_there(way, lanes):
    """Swapping the operands without mirroring the operator turns `2 < x` into `x < 2`."""
    x = np.int32([1, 2, 3])
    results = elementwise(lambda x: [f(2, x) for f in COMPARISONS.values()], x, lanes=lanes, **way)
    assert results[0].tolist() == [False, False, True]
    assert_same(np.array(results), np.array([f(2, x) for f in COMPARISONS.values()]))
