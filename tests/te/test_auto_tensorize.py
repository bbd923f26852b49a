"""A plain reduction gets the instruction, whatever its layout, and NumPy's answer."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from support import random_values

import intrinlab as il
from intrinlab import isa, te, tir


def i32(x):
    return x.astype("int32")


def matmul(layout, a="uint8", b="int8", shape=(7, 37, 19), swapped=False):
    M, N, K = shape
    A, k = te.placeholder((M, K), a, "A"), te.reduce_axis((0, K), "k")
    packed = (-(-N // 16), -(-K // 4), 16, 4)
    B = te.placeholder({"KN": (K, N), "NK": (N, K), "packed": packed}[layout], b, "B")

    def product(m, n):
        index = {"KN": (k, n), "NK": (n, k), "packed": (n // 16, k // 4, n % 16, k % 4)}[layout]
        return i32(B[index]) * i32(A[m, k]) if swapped else i32(A[m, k]) * i32(B[index])

    def reference(a, b):
        if layout == "packed":
            b = b.transpose(1, 3, 0, 2).reshape(4 * packed[1], -1)[:K, :N]
        return a @ (b.T if layout == "NK" else b)

    return [A, B], te.compute((M, N), lambda m, n: te.sum(product(m, n), k), "C"), reference


def batched(a, b):
    A, B = te.placeholder((3, 5, 10), a, "A"), te.placeholder((3, 10, 18), b, "B")
    k = te.reduce_axis((0, 10), "k")
    C = te.compute((3, 5, 18), lambda z, m, n: te.sum(i32(A[z, m, k]) * i32(B[z, k, n]), k), "C")
    return [A, B], C, np.matmul


def convolution(rank, a, b, channels=7, outputs=17, stride=1):
    X = te.placeholder((2, *[6] * rank, channels), a, "X")
    W = te.placeholder((*[2] * rank, channels, outputs), b, "W")
    taps = [te.reduce_axis((0, 2), f"d{axis}") for axis in range(rank)]
    c = te.reduce_axis((0, channels), "c")

    def element(n, *rest):
        pixel = [x * stride + tap for x, tap in zip(rest, taps, strict=False)]
        return te.sum(i32(X[n, *pixel, c]) * i32(W[*taps, c, rest[-1]]), [*taps, c])

    def reference(x, w):
        windows = sliding_window_view(x, [2] * rank, tuple(range(1, rank + 1)))
        windows = windows[:, *[slice(None, None, stride)] * rank]
        return np.tensordot(np.moveaxis(windows, rank + 1, -1), w, rank + 1)

    return [X, W], te.compute((2, *[4 // stride + 1] * rank, outputs), element, "Y"), reference


def sliding(dtype):
    X, W = te.placeholder((70,), dtype, "X"), te.placeholder((9,), dtype, "W")
    k = te.reduce_axis((0, 9), "k")
    return [X, W], te.compute((62,), lambda i: te.sum(i32(X[i + k]) * i32(W[k]), k)), np.correlate


def run(s, inputs, result, target, arrays=None, shape=None):
    engine = "emulator" if "arm" in target else "auto"
    kernel = il.build(s, [*inputs, result], target, engine=engine)
    rng = np.random.default_rng(0)
    if arrays is None:
        arrays = [random_values(rng, x.dtype, list(map(int, x.shape))) for x in inputs]
    out = np.empty(shape or list(map(int, result.shape)), result.dtype)
    kernel(*arrays, out)
    return kernel, [x.astype(np.int64 if x.dtype.kind != "f" else x.dtype) for x in arrays], out


CASES = {
    "packed": (lambda: matmul("packed"), "x86-vnni", "vpdpbusd"),
    "packed for another depth": (lambda: matmul("packed"), "x86-avx2", "pmaddwd"),
    "KN, swapped": (lambda: matmul("KN", swapped=True), "x86-avxvnni", "vpdpbusd"),
    "NK, signed first": (lambda: matmul("NK", "int8", "uint8"), "x86-vnni", "vpdpbusd"),
    "both signed": (lambda: matmul("KN", "int8", "int8"), "x86-vnni", "vpdpwssd"),
    "int16": (lambda: matmul("NK", "int16", "int16"), "x86-avx2", "pmaddwd"),
    "int16 on Arm": (lambda: matmul("KN", "int16", "int16"), "arm64-neon", "smlal"),
    "int16 on ARMv7": (lambda: sliding("int16"), "armv7-neon", "vmlal"),
    "sdot": (lambda: matmul("NK", "int8", "int8"), "arm64-dot", "sdot"),
    "udot": (lambda: matmul("packed", "uint8", "uint8"), "arm64-dot", "udot"),
    "mixed signs on Arm": (lambda: matmul("KN"), "arm64-dot", "smlal"),
    "batched": (lambda: batched("uint8", "int8"), "x86-vnni", "vpdpbusd"),
    "1-D": (lambda: convolution(1, "int8", "int8"), "arm64-dot", "sdot"),
    "2-D, strided": (lambda: convolution(2, "uint8", "int8", stride=2), "x86-vnni", "vpdpbusd"),
    "2-D, three channels": (lambda: convolution(2, "uint8", "int8", 3), "x86-vnni", "vpdpbusd"),
    "3-D": (lambda: convolution(3, "uint8", "int8"), "x86-avx2", "pmaddwd"),
    "one channel": (lambda: sliding("int8"), "arm64-dot", "sdot"),
}


@pytest.mark.parametrize(("make", "target", "mnemonic"), CASES.values(), ids=CASES)
def test_finds_the_instruction(make, target, mnemonic):
    inputs, result, reference = make()
    s = te.create_schedule(result.op)
    assert te.auto_tensorize(s, result, target).instruction.mnemonic == mnemonic
    kernel, arrays, out = run(s, inputs, result, target)
    np.testing.assert_array_equal(out, reference(*arrays).astype(np.int32))
    assert mnemonic in kernel.get_source("asm")


def test_symbolic_sizes_and_a_parallel_outer_loop():
    inputs, C, _ = matmul("KN", shape=tuple(map(te.size_var, "MNK")))
    s = te.create_schedule(C.op)
    s[C].parallel(te.auto_tensorize(s, C, "x86-avx2", tile=(2, 1)).outer_axes[0])
    kernel, rng = il.build(s, [*inputs, C], "x86-avx2"), np.random.default_rng(1)
    for m, n, k in [(1, 1, 1), (5, 16, 0), (4, 17, 9), (0, 3, 2)]:
        a, b = random_values(rng, "uint8", (m, k)), random_values(rng, "int8", (k, n))
        kernel(a, b, out := np.empty((m, n), np.int32))
        np.testing.assert_array_equal(out, a.astype(int) @ b)


def test_padding_a_zero_point_and_a_condition_are_kept():
    X, W = te.placeholder((20,), "uint8", "X"), te.placeholder((5,), "int8", "W")
    k = te.reduce_axis((0, 5), "k")

    def element(i):
        x = te.if_then_else(te.all(i + k >= 2, i + k < 22), i32(X[i + k - 2]) - 100, 0)
        return te.sum(x * i32(W[k]), k, where=W[k] % 3 != 0)

    Y = te.compute((20,), element)
    s = te.create_schedule(Y.op)
    assert te.auto_tensorize(s, Y, "x86-avx2").instruction.mnemonic == "pmaddwd"
    _, (x, w), out = run(s, [X, W], Y, "x86-avx2")
    np.testing.assert_array_equal(out, np.correlate(x - 100, w * (w % 3 != 0), "same"))


def test_floats_get_a_fused_multiply_add():
    A, B = te.placeholder((7, 9), name="A"), te.placeholder((9, 21), name="B")
    k = te.reduce_axis((0, 9))
    C = te.compute((7, 21), lambda m, n: te.sum(A[m, k] * B[k, n], k))
    s = te.create_schedule(C.op)
    assert te.auto_tensorize(s, C, "x86-avx2").instruction.mnemonic == "vfmadd"
    _, (a, b), out = run(s, [A, B], C, "x86-avx2")
    np.testing.assert_allclose(out, a @ b, atol=1e-3)


def test_a_saturating_instruction_is_used_only_when_asked_for():
    inputs, C, _ = matmul("packed", shape=(2, 16, 4))
    arrays = [np.full((2, 4), 200, np.uint8), np.full((1, 1, 16, 4), 100, np.int8)]
    s = te.create_schedule(C.op)
    assert "saturates" in te.auto_tensorize(s, C, "x86-avx2").rejected["pmaddubsw_256"]
    assert (run(s, inputs, C, "x86-avx2", arrays)[2] == 80_000).all()
    s = te.create_schedule(C.op)
    te.auto_tensorize(s, C, "x86-avx2", instructions=[isa.lookup("pmaddubsw_256")])
    assert (run(s, inputs, C, "x86-avx2", arrays)[2] == 2 * 32767).all()


def ranged_product(unsigned, signed, total="int32"):
    """Of ragged sizes, on weights packed by four. The functions narrow each operand's range."""
    A, W = te.placeholder((3, 23), "int8", "A"), te.placeholder((2, 6, 16, 4), "uint8", "W")
    k = te.reduce_axis((0, 23), "k")

    def element(m, n):
        w = unsigned(W[n // 16, k // 4, n % 16, k % 4].astype(total))
        return te.sum(w * signed(A[m, k].astype(total)), k)

    return [A, W], te.compute((3, 27), element, "C")


RANGES = {
    "low nibbles": (lambda w: w & 15, lambda a: a, True),
    "high nibbles": (lambda w: w >> 4, lambda a: a, True),
    "up to 128": (lambda w: (w >> 1) + 1, lambda a: a, True),
    "up to 129": (lambda w: (w >> 1) + 2, lambda a: a, False),
    "from -64 to 63": (lambda w: w, lambda a: a >> 1, True),
    "from -63 to 64": (lambda w: w, lambda a: (a >> 1) + 1, True),
    "from -62 to 65": (lambda w: w, lambda a: (a >> 1) + 2, False),
    "from -65 to 62": (lambda w: w, lambda a: (a >> 1) - 1, False),
}


@pytest.mark.parametrize(("unsigned", "signed", "is_safe"), RANGES.values(), ids=RANGES)
def test_pmaddubsw_is_chosen_just_where_it_cannot_saturate(unsigned, signed, is_safe):
    _, C = ranged_product(unsigned, signed)
    report = te.auto_tensorize(te.create_schedule(C.op), C, "x86-avx2")
    assert report.instruction.mnemonic == ("pmaddubsw" if is_safe else "pmaddwd")


@pytest.mark.parametrize("name", ["low nibbles", "up to 128"])
def test_sums_that_cannot_saturate_are_exact_at_their_extremes(name):
    unsigned, signed, _ = RANGES[name]
    inputs, C = ranged_product(unsigned, signed)
    rng = np.random.default_rng(0)
    a, w = random_values(rng, "int8", (3, 23)), random_values(rng, "uint8", (2, 6, 16, 4))
    a[0], a[1], w[:, :, 3] = -128, 127, 255
    s = te.create_schedule(C.op)
    te.auto_tensorize(s, C, "x86-avx2", tile=(2, 1))
    kernel, (a, w), out = run(s, inputs, C, "x86-avx2", [a, w])
    matrix = w.transpose(1, 3, 0, 2).reshape(24, 32)[:23, :27]
    np.testing.assert_array_equal(out, signed(a) @ unsigned(matrix))
    assert all(x in kernel.get_source("asm") for x in ("vpmaddubsw", "vpmaddwd"))


def test_the_report_accounts_for_every_instruction():
    _, C, _ = matmul("packed", shape=(12, 64, 8))
    report = te.auto_tensorize(te.create_schedule(C.op), C, "x86-vnni")
    assert (report.instruction.name, report.lane_axis, report.row_axis) == (
        "vpdpbusd_512",
        "n",
        "m",
    )
    assert {*report.rejected, "vpdpbusd_512"} == {each.name for each in isa.instructions()}
    assert "times the cost" in report.rejected["vpdpbusd_256"]
    assert "lacks" in report.rejected["sdot_128"]
    assert "float32" in report.rejected["vfmaddps_512"]
    assert "Chose vpdpbusd_512" in repr(report)


def test_users_declarations_are_candidates():
    @isa.instruction(
        "llvm.x86.sse2.psad.bw", operands=["uint8x16"] * 2, result="int64x2", needs="sse2",
        mnemonic="psadbw",
    )  # fmt: skip
    def sad(a, b, lane):
        return sum(abs(i32(a[8 * lane + k]) - i32(b[8 * lane + k])) for k in range(8)).astype(
            "int64"
        )

    @isa.instruction(
        "llvm.x86.sse2.pavg.b", operands=["uint8x16"] * 2, result="uint8x16", needs="sse2",
        mnemonic="pavgb",
    )  # fmt: skip
    def average(a, b, lane):
        return ((i32(a[lane]) + i32(b[lane]) + 1) >> 1).astype("uint8")

    try:
        A, B = (te.placeholder((5, 21), "uint8", name) for name in "AB")
        k = te.reduce_axis((0, 21))

        def wide(x):
            return x.astype("int16")

        D = te.compute((5, 5), lambda m, n: te.sum(i32(abs(wide(A[m, k]) - wide(B[n, k]))), k))
        E = te.compute(
            (5, 21), lambda m, n: ((wide(A[m, n]) + wide(B[m, n]) + 1) >> 1).astype("uint8")
        )
        for T, wanted, reference in [
            (D, sad, lambda a, b: abs(a[:, None] - b).sum(2)),
            (E, average, lambda a, b: (a + b + 1) // 2),
        ]:
            s = te.create_schedule(T.op)
            assert te.auto_tensorize(s, T, "x86-avx2").instruction is wanted
            _, arrays, out = run(s, [A, B], T, "x86-avx2")
            np.testing.assert_array_equal(out, reference(*arrays))
    finally:
        sad.remove()
        average.remove()


def test_a_product_that_wraps_is_not_taken_for_a_whole_one():
    A, k = te.placeholder((16, 8), "int8", "A"), te.reduce_axis((0, 8))
    C = te.compute((16,), lambda m: te.sum(i32(A[m, k] * A[0, k]), k))
    s = te.create_schedule(C.op)
    te.auto_tensorize(s, C, "arm64-dot")
    _, (a,), out = run(s, [A], C, "arm64-dot")
    np.testing.assert_array_equal(out, (a * a[0]).astype(np.int8).sum(1))


@pytest.mark.parametrize(("operands", "meaning"), [
    (["int32x8"], lambda a, lane: a[lane] + 1), ([], lambda lane: 0),
])  # fmt: skip
def test_a_declaration_with_no_term_is_passed_over(operands, meaning, request):
    odd = isa.instruction(operands=operands, result="int32x8", name="odd")(meaning)
    request.addfinalizer(odd.remove)
    _, C, _ = matmul("KN")
    assert "no term" in te.auto_tensorize(te.create_schedule(C.op), C, "x86-avx2").rejected["odd"]
    assert "does not compile to odd" in repr(il.check(odd))


def test_refusals_leave_the_schedule_alone():
    inputs, C, _ = matmul("KN", "int32", "int32")
    s = te.create_schedule(C.op)
    with pytest.raises(il.ScheduleError, match=r"pmaddwd_256.*int16, cannot hold"):
        te.auto_tensorize(s, C, "x86-avx2")
    assert not s[C].is_reshaped
    k = te.reduce_axis((0, 19))
    largest = te.compute((7,), lambda m: te.max(inputs[0][m, k], k))
    with pytest.raises(il.ScheduleError, match="only a sum"):
        te.auto_tensorize(te.create_schedule(largest.op), largest)
    with pytest.raises(il.ArgumentTypeError, match="tile must be a pair"):
        te.auto_tensorize(s, C, tile=4)
    s[C].split(C.op.axis[0], 2)
    with pytest.raises(il.ScheduleError, match="already scheduled"):
        te.auto_tensorize(s, C)


def by_hand(layout, lanes, depth, **options):
    inputs, C, reference = matmul(layout, **options)
    s = te.create_schedule(C.op)
    outer, lane = s[C].split(C.op.axis[1], lanes)
    step, k = s[C].split(C.op.reduce_axis[0], depth)
    s[C].reorder(outer, step, lane, k)
    s[C].tensorize(lane, isa.lookup("vpdpbusd_512"))
    return s, inputs, C, reference


@pytest.mark.parametrize(
    ("layout", "lanes", "depth"), [("KN", 16, 4), ("NK", 16, 4), ("packed", 32, 8)]
)
def test_tensorize_takes_an_instruction(layout, lanes, depth):
    s, inputs, C, reference = by_hand(layout, lanes, depth)
    kernel, arrays, out = run(s, inputs, C, "x86-vnni")
    np.testing.assert_array_equal(out, reference(*arrays))
    stores = tir.rewrite.find(kernel.lowered["vectorize"].body, tir.Store)
    assert all(store.value.dtype.lanes > 1 for store in stores), "the reset and tails are vectors"


def test_the_whole_reduction_can_be_inside_the_tile():
    inputs, C, reference = matmul("NK", shape=(3, 20, 4))
    s = te.create_schedule(C.op)
    s[C].tensorize(s[C].split(C.op.axis[1], 16)[1], isa.lookup("vpdpbusd_512"))
    _, arrays, out = run(s, inputs, C, "x86-vnni")
    np.testing.assert_array_equal(out, reference(*arrays))


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("KN", 12, 4), {}, "expected one output loop of 16, found output loops of 12"),
        (("KN", 16, 2), {}, "expected one reduction loop of 4"),
        (("KN", 16, 4), {"a": "int8"}, "of uint8, cannot hold"),
    ],
)
def test_a_mismatch_shows_expected_against_found(arguments, options, message):
    s, inputs, C, _ = by_hand(*arguments, **options)
    with pytest.raises(il.CompileError, match=f"(?s){message}.*Expected:.*Found:.*To repair it"):
        il.lower(s, [*inputs, C], target="x86-vnni")


def test_sees_through_an_inlined_stage_and_its_outer_loops_fuse():
    (A, B), _, _ = matmul("KN")
    wide, k = te.compute(A.shape, lambda m, k: i32(A[m, k])), te.reduce_axis((0, 19))
    C = te.compute((7, 37), lambda m, n: te.sum(wide[m, k] * i32(B[k, n]), k))
    s = te.create_schedule(C.op)
    s[wide].compute_inline()
    s[C].parallel(s[C].fuse(*te.auto_tensorize(s, C, "x86-avx2").outer_axes))
    _, (a, b), out = run(s, [A, B], C, "x86-avx2")
    np.testing.assert_array_equal(out, a @ b)


@pytest.mark.parametrize("tile", [(1, 2), (2, 2), (4, 8)])
def test_a_forced_tile_does_not_broadcast_weights_that_lie_apart(tile):
    X = te.placeholder((150, 126, 4), "uint8", "X")
    W = te.placeholder((7, 7, 4, 64), "int8", "W")
    dy, dx, c = (te.reduce_axis((0, n), name) for n, name in [(7, "dy"), (7, "dx"), (4, "c")])
    Y = te.compute(
        (144, 120, 64),
        lambda y, x, f: te.sum(
            X[y + dy, x + dx, c].astype("int32") * W[dy, dx, c, f].astype("int32"), [dy, dx, c]
        ),
        "Y",
    )
    report = te.auto_tensorize(te.create_schedule(Y.op), Y, "x86-vnni", tile=tile)
    assert report.lane_axis == "f"


@pytest.mark.parametrize("layout", ["KN", "NK"])
@pytest.mark.parametrize("target", ["x86-vnni", "x86-avx2"])
def test_weights_that_many_rows_share_are_packed_first(layout, target):
    inputs, C, reference = matmul(layout, shape=(240, 37, 19))
    s = te.create_schedule(C.op)
    report = te.auto_tensorize(s, C, target, tile=(2, 2))
    assert report.layouts["B"] == "one load, from a packed copy"
    _, arrays, out = run(s, inputs, C, target)
    np.testing.assert_array_equal(out, reference(*arrays).astype(np.int32))
    _, C, _ = matmul(layout, shape=(1, 64, 64))
    assert "packed" not in te.auto_tensorize(te.create_schedule(C.op), C, target).layouts["B"]


def test_candidates_come_cheapest_first_and_each_can_be_applied():
    inputs, C, reference = matmul("KN")
    report = te.auto_tensorize(te.create_schedule(C.op), C, "x86-avx2")
    costs = [candidate.cost for candidate in report.candidates]
    assert costs == sorted(costs) and costs[0] >= report.chosen.cost == 1
    assert len({repr(x) for x in (report.chosen, *report.candidates)}) == len(costs) + 1
    for candidate in report.candidates[0], report.candidates[-1]:
        s = te.create_schedule(C.op)
        assert candidate.apply(s).tile == candidate.tile
        _, arrays, out = run(s, inputs, C, "x86-avx2")
        np.testing.assert_array_equal(out, reference(*arrays).astype(np.int32))
    with pytest.raises(il.ScheduleError, match="already scheduled"):
        candidate.apply(s)
    s = te.create_schedule(C.op)
    s.cache_read(inputs[0], "local", [C])
    with pytest.raises(il.ScheduleError, match="another formula"):
        candidate.apply(s)
