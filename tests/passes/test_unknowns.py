"""No analysis takes "unknown" for "fine", and none takes long to say so."""

import sys

import numpy as np
import pytest
from support import assert_same, every_way, needs_c_compiler, nodes

import intrinlab as il
from intrinlab import isa, te, tir
from intrinlab.tir.rewrite import find


def plain(output, *args, **options):
    return il.build(te.create_schedule(output.op), [*args, output], **options)


@every_way
@pytest.mark.parametrize("index", [lambda i, x: i + x, lambda i, x: i * x, lambda i, x: x * x + i])
def test_a_huge_size_cannot_wrap_past_a_guard(way, index):
    n, skip = te.size_var("n"), te.size_var("skip")
    A = te.placeholder((n,), "uint8", "A")
    B = te.compute((4,), lambda i: te.if_then_else(index(i, skip) < n, A[index(i, skip)], 0), "B")
    kernel, a, b = plain(B, A, skip, **way), np.ones(10, "uint8"), np.ones(4, "uint8")
    with pytest.raises(il.KernelError, match="could overflow int64"):
        kernel(a, sys.maxsize, b)
    kernel(a, 2**20, b)
    assert b[1:].tolist() == [0, 0, 0]


def test_a_huge_size_may_mean_no_limit():
    n, limit = te.size_var("n"), te.size_var("limit")
    A = te.placeholder((n,), "int32", "A")
    k = te.reduce_axis((0, tir.min(n, limit)))
    B = te.compute((1,), lambda i: te.sum(A[n - 1 - k], k))
    plain(B, A, limit)([1, 2, 3], sys.maxsize, b := np.zeros(1, "int32"))
    assert b[0] == 6


def test_a_loop_whose_length_is_data_cannot_wrap_either():
    ib, step = tir.ir_builder.create(), te.size_var("step")
    A = ib.buffer_ptr(tir.decl_buffer((4,), "int64", "A"))
    with ib.for_range(0, A[0]) as i, ib.if_scope(i * step < 4):
        A[i * step] = 0
    with pytest.raises(il.KernelError, match="could overflow int64"):
        il.build(ib.get(), [A, step])(np.full(4, 300), 2**56)


def test_constant_sizes_that_overflow_are_refused():
    with pytest.raises(il.CompileError, match="may overflow int64"):
        plain(te.compute((2**22,), lambda i: i * i * i * 7 % 7))


def test_an_empty_array_cannot_bring_huge_sizes():
    A = te.placeholder(tuple(map(te.size_var, "lmn")), "int8", "A")
    kernel = plain(te.compute((1,), lambda i: A.shape[1] * A.shape[2] * 4), A)
    with pytest.raises(il.ArgumentValueError, match="the limit is 2"):
        kernel(np.empty((0, 2**31, 2**31), "int8"), np.zeros(1, "int64"))


def test_two_negative_sizes_do_not_make_room():
    ib, k = tir.ir_builder.create(), te.var("k")
    ib.allocate("int32", (k, k), "T")[99_999] = 1
    with pytest.raises(il.KernelError, match="a size of T is negative"):
        il.build(ib.get(), [k])(-1000)


@every_way
@pytest.mark.parametrize("place", ["root", "inline", "at"])
def test_a_bad_index_is_an_error_wherever_its_tensor_is_computed(way, place):
    J, T = te.placeholder((8,), "int32", "J"), te.compute((8,), lambda i: i * i, "T")
    B = te.compute((8,), lambda i: T[i + J[i] % 4], "B")
    s = te.create_schedule(B.op)
    if place == "inline":
        s[T].compute_inline()
    if place == "at":
        s[T].compute_at(s[B], B.op.axis[0])
    kernel = il.build(s, [J, B], **way)
    kernel([1] * 7 + [0], b := np.zeros(8, "int64"))
    assert b.tolist() == [1, 4, 9, 16, 25, 36, 49, 49]
    with pytest.raises(il.KernelError, match="out of bounds for T"):
        kernel([3] * 8, b)


@pytest.mark.parametrize("how", ["root", "inline", "at", "cache_read", "cache_write"])
def test_a_tensor_that_only_a_range_reads(how):
    L, V = te.placeholder((5,), "int64", "L"), te.placeholder((20,), "int32", "V")
    P = te.compute((5,), lambda i: L[i] * 2, "P")
    C = te.compute((4,), lambda i: te.sum(V[k := te.reduce_axis((P[i], P[i + 1]))], k), "C")
    s = te.create_schedule(C.op)
    {
        "root": s[P].compute_root,
        "inline": s[P].compute_inline,
        "at": lambda: s[P].compute_at(s[C], C.op.axis[0]),
        "cache_read": lambda: s.cache_read(P, "local", [C]),
        "cache_write": lambda: s.cache_write(C, "local"),
    }[how]()
    il.build(s, [L, V, C])([0, 1, 4, 4, 9], range(20), c := np.zeros(4, "int32"))
    assert c.tolist() == [1, 27, 0, 125]


@pytest.mark.parametrize("how", ["split", "fuse", "tile"])
def test_a_loop_can_be_reshaped_after_a_stage_is_placed_in_it(how):
    P = te.compute((3, 5), lambda i, j: i * 5 + j, "P")
    Q = te.compute((3, 5), lambda i, j: P[i, j] * 2, "Q")
    s, (i, j) = te.create_schedule(Q.op), Q.op.axis
    s[P].compute_at(s[Q], i)
    getattr(s[Q], how)(*{"split": (i, 2), "fuse": (i, j), "tile": (i, j, 2, 2)}[how])
    il.build(s, [Q])(q := np.zeros((3, 5), "int64"))
    assert q.ravel().tolist() == list(range(0, 30, 2))


@needs_c_compiler
def test_a_kernel_keeps_the_rules_of_its_build(tmp_path):
    A = te.placeholder((4,), name="A")
    with il.register_intrin_lowering("tir.exp", "llvm", f=lambda call: call.args[0] + 1):
        kernel = plain(te.compute((4,), lambda i: te.exp(A[i])), A, engine="interpreter")
    kernel.export_library(tmp_path / "k.so")
    il.load_module(tmp_path / "k.so")([0, 1, 2, 3], b := np.zeros(4, "float32"))
    assert b.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("dtype", ["int8", "uint16", "float16"])
def test_a_narrow_sum_warns_once(dtype, recwarn):
    A, k = te.placeholder((4,), dtype, "A"), te.reduce_axis((0, 4))
    te.compute((1,), lambda i: te.max(A[k], k))
    te.compute((1,), lambda i: te.sum(A[k], k, dtype=dtype))
    assert te.compute((1,), lambda i: te.sum(A[k], k, dtype="float64")).dtype == "float64"
    assert not recwarn
    plain(te.compute((1,), lambda i: te.sum(A[k], k)), A)
    (warning,) = recwarn
    assert f"accumulates in {dtype}" in str(warning.message) and "astype" in str(warning.message)
    assert warning.filename == __file__


CHAINS = {
    "on the value": lambda where, x, i, n, read: where(x > n, x - 3, x * 2 + 1),
    "on the index": lambda where, x, i, n, read: where(i % 7 > n % 7, x + 1, x * 3),
    "on other data": lambda where, x, i, n, read: where(read(n) > 9, x + 1, x * 3),
    "in two arms of three": lambda where, x, i, n, read: where(
        read(n) > 2, x + 1, where(i > n % 5, x * 3, i)
    ),
}


@pytest.mark.parametrize("lanes", [1, 8])
@pytest.mark.parametrize("link", CHAINS.values(), ids=CHAINS)
def test_a_chain_of_conditionals_stays_small(link, lanes):
    def chain(where, A, i):
        x = where(i > 0, A[i - 1], 0)
        for n in range(30):
            x = link(where, x, i, n, lambda n: A[(i + n) % 20])
        return x

    A = te.placeholder((20,), "int64", "A")
    B = te.compute((20,), lambda i: chain(te.if_then_else, A, i), "B")
    s = te.create_schedule(B.op)
    s[B].vectorize(s[B].split(B.op.axis[0], lanes, tail="guard")[1])
    kernel, a = il.build(s, [A, B]), np.arange(20) * 7 % 20
    kernel(a, b := np.zeros(20, "int64"))
    assert_same(b, chain(np.where, a, np.arange(20)))
    assert len(nodes(kernel.lowered, tir.Expr)) < 3000


def test_a_chain_of_padded_stencils_keeps_its_guards():
    stages = [te.placeholder((12,), "int32", "A")]
    for _ in range(12):
        X = stages[-1]
        stages.append(te.compute((12,), lambda i, X=X: te.if_then_else(i > 0, X[i - 1], 0) + X[i]))
    s = te.create_schedule(stages[-1].op)
    for stage in stages[1:-1]:
        s[stage].compute_inline()
    il.build(s, [stages[0], stages[-1]])([1] + [0] * 11, b := np.zeros(12, "int32"))
    assert b.tolist() == [1, 12, 66, 220, 495, 792, 924, 792, 495, 220, 66, 12]


@every_way
def test_an_index_that_is_used_twice_in_each_of_many_rounds(way):
    def mix(x):
        for _ in range(30):
            x = (x * 31 + x // 7) % 1009
        return x

    T = te.compute((1009,), lambda i: i, "T")
    B = te.compute((9,), lambda i: T[mix(i + 1)], "B")
    plain(B, **way)(b := np.zeros(9, "int64"))
    assert_same(b, mix(np.arange(9) + 1))


def test_too_much_code_is_refused_before_llvm_sees_it():
    A, J = (te.placeholder((80, 256), "int32", name) for name in "AJ")
    B = te.compute(A.shape, lambda i, j: A[i, J[i, j] & 255], "B")
    s = te.create_schedule(B.op)
    s[B].unroll(B.op.axis[0])
    s[B].vectorize(B.op.axis[1])
    with pytest.raises(il.CompileError, match=r"about [\d,]+ instructions.*unroll less"):
        il.lower(s, [A, J, B])


def test_a_long_loop_of_an_instruction_stays_a_loop():
    A = te.placeholder((2**20,), name="A")
    B = te.compute(A.shape, lambda i: A[i] * A[i] + A[i], "B")
    s = te.create_schedule(B.op)
    fused = isa.instruction(operands=["float32x4"], result="float32x4", name="square_plus")(
        lambda a, lane: a[lane] * a[lane] + a[lane]
    )
    fused.remove()
    s[B].tensorize(B.op.axis[0], fused)
    kernel = il.build(s, [A, B], "generic")
    assert len(find(kernel.lowered["tensorize"].body, tir.Call)) == 1
    kernel(a := np.arange(2**20, dtype="float32") % 9, b := np.zeros_like(a))
    assert_same(b, a * a + a)


def as_declared(shape, declared, used=None, binds=None):
    """Tensorize `used` with an intrinsic whose code is the loops of `declared`."""
    x, A = (te.placeholder((8, 8), "int32", name) for name in "xA")
    y = te.compute(shape, lambda i, j: declared(x, i, j), "y")

    def code(ins, outs):
        ib = tir.ir_builder.create()
        with ib.for_range(0, shape[0]) as i, ib.for_range(0, shape[1]) as j:
            ib.buffer_ptr(outs[0])[i, j] = declared(ins[0], i, j)
        return ib.get()

    B = y if used is None else te.compute(shape, lambda i, j: used(A, i, j), "B")
    s = te.create_schedule(B.op)
    s[B].tensorize(B.op.axis[0], te.decl_tensor_intrin(y.op, code))
    return il.build(s, [x if used is None else A, B])


def masked(parity):
    return lambda x, i, j: x.vload([i, j], predicate=j % 2 == parity)


def shuffled(x, i, j):
    return x[i // 2 + j % 2, j // 2 + i % 2]


@pytest.mark.parametrize(
    ("shape", "declared", "used"),
    [
        ((4, 4), shuffled, shuffled),
        ((4, 4), shuffled, None),
        ((1, 4), lambda x, i, j: x[i, j], lambda x, i, j: x[i + 2, j]),
        ((2, 4), masked(0), masked(0)),
    ],
    ids=["divisions", "its own op", "one row", "a mask"],
)
def test_an_intrinsic_matches_the_same_formula(shape, declared, used):
    assert il.check(as_declared(shape, declared, used), trials=6)


@pytest.mark.parametrize(
    ("declared", "used"),
    [
        (lambda x, i, j: x[i, j], masked(0)),
        (masked(0), lambda x, i, j: x[i, j]),
        (masked(0), masked(1)),
        (shuffled, lambda x, i, j: shuffled(x, j, i)),
        (
            lambda x, i, j: tir.reduce_sum(x[i, tir.Ramp(j, 1, 2)]),
            lambda x, i, j: tir.reduce_sum(x[i, tir.Ramp(j, 2, 2)]),
        ),
    ],
    ids=["extra mask", "no mask", "other mask", "other divisions", "other lanes"],
)
def test_an_intrinsic_does_not_match_a_near_miss(declared, used):
    with pytest.raises(il.CompileError, match="cannot tensorize"):
        as_declared((2, 4), declared, used)


@pytest.mark.parametrize("small", [lambda i: i & 3, lambda i: (i > 1).astype("int64")])
def test_a_huge_size_beside_small_data_cannot_wrap_past_a_guard(small):
    n, skip = te.size_var("n"), te.size_var("skip")
    A = te.placeholder((n,), "uint8", "A")
    B = te.compute((4,), lambda i: te.if_then_else(small(i) + skip < n, A[small(i) + skip], 0))
    with pytest.raises(il.KernelError, match="could overflow int64"):
        plain(B, A, skip)(np.ones(10, "uint8"), sys.maxsize, np.ones(4, "uint8"))


def test_a_value_that_steers_nothing_may_be_large():
    B = te.compute((te.size_var("n"),), lambda i: i * i * i)
    plain(B)(b := np.zeros(10**6, "int64"))
    assert_same(b, np.arange(10**6) ** 3)


def test_the_length_of_an_empty_range_does_not_wrap():
    x = te.var("x")
    k = te.reduce_axis((x - 1, te.min(x + 1, 6)), "k")
    plain(te.compute((1,), lambda i: te.sum(k * 0 + 7, k)), x)(
        sys.maxsize, b := np.ones(1, "int64")
    )
    assert b[0] == 0


def test_a_chain_of_inlined_choices_of_index_stays_small():
    stages = [te.placeholder((64,), "int64")]
    for _ in range(20):
        stages.append(
            te.compute((64,), lambda i: stages[-1][te.if_then_else(i < 32, 2 * i, 127 - 2 * i)])
        )
    s = te.create_schedule(stages[-1].op)
    for tensor in stages[1:-1]:
        s[tensor].compute_inline()
    il.build(s, [stages[0], stages[-1]])(a := np.arange(64), b := np.zeros(64, "int64"))
    for _ in range(20):
        a = np.concatenate([a[::2], a[::-2]])
    assert_same(b, a)


def test_a_clamp_bounds_a_box_whatever_it_clamps():
    n = te.size_var("n")
    where = te.placeholder((n,), "int64")
    T = te.compute((n,), lambda i: i * 2, "T")
    B = te.compute((n,), lambda i: T[te.min(te.max(where[i], 0), n - 1)])
    s = te.create_schedule(B.op)
    s[T].compute_at(s[B], B.op.axis[0])
    il.build(s, [where, B])([-5, 1, 9], b := np.zeros(3, "int64"))
    assert b.tolist() == [0, 2, 4]


@needs_c_compiler
def test_overlapping_stores_keep_their_order_in_c():
    ib, B = tir.ir_builder.create(), tir.decl_buffer((8,), "int64", "B")
    with ib.for_range(0, 4) as i:
        ib.emit(B.vstore([i], tir.Broadcast(i, 4)))
    il.build(ib.get(), [B], "c")(b := np.zeros(8, "int64"))
    assert b.tolist() == [0, 1, 2, 3, 3, 3, 3, 0]


def test_a_term_that_reads_the_total_is_no_dot_product():
    odd = te.comm_reducer(lambda x, y: x + (x & 1) * y.astype("int16").astype("int32"), lambda _: 1)
    A, k = te.placeholder((4, 2), "int32"), te.reduce_axis((0, 2))
    C = te.compute((4,), lambda i: odd(A[i, k], k))
    s = te.create_schedule(C.op)
    s[C].tensorize(C.op.axis[0], isa.lookup("pmaddwd_128"))
    with pytest.raises(il.CompileError):
        il.lower(s, [A, C], target="x86-avx2")


@pytest.mark.parametrize("through_an_address", [False, True])
def test_a_parallel_loop_that_runs_in_order_says_so(through_an_address):
    n = te.size_var("n")
    ib = tir.ir_builder.create()
    C = ib.buffer_ptr(tir.decl_buffer((n, n), "float64", "C"))
    rows = tir.decl_buffer((n,), "int64", "rows")
    with ib.for_range(0, n, kind="parallel") as i, ib.for_range(0, n) as j:
        if through_an_address:
            ib.emit(tir.call_extern("float64", "modf", C[i, j], tir.address_of(C[rows[i], j])))
        else:
            C[rows[i], j] = 1
    with pytest.warns(UserWarning, match="run in order"):
        il.lower(ib.get(), [rows, C])
