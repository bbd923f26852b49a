"""What programs written for TVM take for granted."""

import ctypes

import numpy as np
import pytest
from support import nodes

import intrinlab as il
from intrinlab import te, tir


def test_arithmetic_on_whole_tensors_broadcasts():
    n = te.size_var("n")
    A, B, scale = te.placeholder((3, 1)), te.placeholder((n,)), te.placeholder(())
    C = (1 - A) * B / 2 + A
    D = te.compute(C.shape, lambda i, j: scale * C[i, j] + scale)
    a, b = np.float32([[1], [2], [5]]), np.float32([3, 4])
    il.build(te.create_schedule(D.op), [A, B, scale, D])(a, b, np.float32(2), d := a + b)
    np.testing.assert_array_equal(d, 2 * ((1 - a) * b / 2 + a) + 2)
    with pytest.raises(il.Error, match="do not broadcast"):
        A + te.placeholder((2, 1))


def test_a_tensor_of_no_axes_is_a_number_in_a_formula():
    A, z = te.placeholder((3,), "int32"), te.placeholder((), "int32")
    C = te.compute((3,), lambda i: A[z - 1])
    assert len(te.create_schedule(C.op).stages) == 3
    assert (te.var("n", "int32") * A).shape == (np.int32(2) * A).shape == A.shape


def test_symbolic_sizes_that_differ_are_refused():
    A, B = (te.placeholder((te.size_var(size),)) for size in "mn")
    C = A + B
    with pytest.raises(il.Error):
        il.build(te.create_schedule(C.op), [A, B, C])([1, 2], [1, 2, 3], np.zeros(3, "float32"))


def test_two_sizes_of_one_name_are_explained():
    A = te.placeholder((te.size_var("n"),))
    B = te.compute((1,), lambda i: A[i] + te.size_var("n"))
    with pytest.raises(il.CompileError, match="two different variables are named n"):
        il.lower(te.create_schedule(B.op), [A, B])


def test_short_dtypes_whole_floats_and_tags():
    T = te.compute((8 / 2, 3), lambda i, j: tir.Select(i < j, 1, 0).astype("float"), tag="mask")
    assert (repr(T), T.op.tag) == ("compute: float32[4, 3]", "mask")
    with pytest.raises(il.Error, match="must be an integer"):
        te.placeholder((7 / 2,))


def test_lower_completes_its_arguments_and_build_does_not():
    A = te.placeholder((4,), name="A")
    B = te.compute((4,), lambda i: A[i] + 1, "B")
    C = te.compute((4,), lambda i: B[i] * 2, "C")
    s = te.create_schedule(C.op)
    s[B].compute_inline()
    assert [x.name for x in il.lower(s, [A, B]).function.params] == ["A", "C"]
    assert il.lower(s, [A, C], until="loops").steps[-1].name == "loops"
    with pytest.raises(il.Error, match="lacks the output C"):
        il.build(s, [A])


@pytest.mark.parametrize("reduces", [False, True])
def test_cache_write_follows_the_loops(reduces):
    m, n = te.size_var("m"), te.size_var("n")
    A, k = te.placeholder((m, n, 3), "int32", "A"), te.reduce_axis((0, 3))
    C = te.compute(
        (m, n), lambda i, j: te.sum(A[i, j, k], k, init=A[i, j, 0]) if reduces else A[i, j, 1]
    )
    s = te.create_schedule(C.op)
    s[C].fuse(*s[C].tile(*C.op.axis, 2, 4)[:2])
    (cache,) = s.cache_write([C], "global")
    assert cache.shape[1:] == (2, 4)
    a = np.arange(5 * 6 * 3, dtype="int32").reshape(5, 6, 3)
    il.build(s, [A, C])(a, c := np.zeros((5, 6), "int32"))
    np.testing.assert_array_equal(c, a.sum(2) + a[..., 0] if reduces else a[..., 1])


def test_a_scalar_gets_a_loop_to_bind_and_a_stage_a_scope():
    A = te.placeholder((), name="A")
    B = te.compute((), lambda: A() + 1, "B")
    C = te.compute((), lambda: B() * 2, "C")
    s = te.create_schedule(C.op)
    s[C].bind(axis := s[C].fuse(), te.thread_axis("blockIdx.x"))
    s[B].compute_at(s[C], axis)
    s[B].set_scope("shared")
    kernel = il.build(s, [A, C], "cuda", engine="portable")
    kernel(np.float32(2), c := np.zeros((), "float32"))
    assert c == 6
    assert "shared" in [x.buffer.scope for x in nodes(kernel.lowered, tir.Allocate)]


def test_loop_variables_fit_where_int32_is_wanted_but_int64_data_does_not():
    seen = []
    note = ctypes.CFUNCTYPE(None, ctypes.c_int32)(seen.append)
    ib = tir.ir_builder.create()
    B, wide = ib.buffer_ptr(tir.decl_buffer((3,), "int32")), tir.decl_buffer((3,), "int64")
    with ib.for_range(0, 3) as i:
        B[i] = i * 2 + tir.context_id()
        ib.emit(tir.call_extern("void", "note", i))
        with pytest.raises(il.Error, match="cannot store int64"):
            B[i] = wide[i]
    il.build(ib.get(), [B], externs={"note": note})(b := np.zeros(3, "int32"))
    assert (b.tolist(), seen) == ([0, 2, 4], [0, 1, 2])
    assert tir.substitute(i + 1, {i: tir.const(2, "int32")}).value == 3
    assert tir.Ramp(i, tir.const(1, "int32"), 4).dtype == "int64x4"


def test_call_intrin_knows_the_vector_helpers():
    A = tir.decl_buffer((4,), "int16")
    v = A.vload([0], "int16x4")
    assert tir.call_intrin("int32x2", "tir.reinterpret", v) is tir.reinterpret("int32x2", v)
    assert tir.call_intrin("int16x2", "tir.vectorhigh", v) is v[2:]
    assert tir.call_intrin("handle", "tir.address_of", A[1]) is tir.address_of(A[1])


def test_the_portable_engine_keeps_a_gpu_s_rules_and_limits():
    A = te.placeholder((4096,), name="A")
    B = te.compute((4096,), lambda i: tir.call_intrin("float32", "tir.grow", A[i]), "B")

    def bound(threads):
        s = te.create_schedule(B.op)
        block, thread = s[B].split(B.op.axis[0], threads)
        s[B].bind(block, te.thread_axis("blockIdx.x"))
        s[B].bind(thread, te.thread_axis("threadIdx.x"))
        return il.build(s, [A, B], "cuda", engine="portable")

    rule = il.register_intrin_lowering(
        "tir.grow", target="cuda", f=lambda x: tir.call_pure_extern("float32", "__expf", *x.args)
    )
    try:
        kernel = bound(100)
        with pytest.raises(il.Error, match="1024"):
            bound(2048)
    finally:
        rule.remove()
    a = np.linspace(-1, 1, 4096, dtype="float32")
    kernel(a, b := np.zeros_like(a))
    np.testing.assert_allclose(b, np.exp(a), 1e-6)
    assert "__expf" in kernel.get_source()
