"""Hand-written code in TVM's spelling: intrinsics, pointers and imported functions."""

import numpy as np
import pytest
from support import needs_c_compiler

import intrinlab as il

RANDOM = np.random.default_rng(0)


def products(te, rows, depth, dtypes, total):
    """A matrix times a vector."""
    x = te.placeholder((depth,), dtypes[0], "x")
    w = te.placeholder((rows, depth), dtypes[1], "w")
    k = te.reduce_axis((0, depth))
    y = te.compute((rows,), lambda i: te.sum(x[k].astype(total) * w[i, k].astype(total), axis=k))
    return x, w, y


def with_avx2(tir, spread, weights):
    none = tir.const(0, "uint32")
    pairs = tir.call_llvm_pure_intrin(
        "int16x16", "llvm.x86.avx2.pmadd.ub.sw", none, spread, weights
    )
    ones = tir.const(1, "int16x16")
    return tir.call_llvm_pure_intrin("int32x8", "llvm.x86.avx2.pmadd.wd", none, pairs, ones)


def with_vnni(tir, spread, weights):
    words = [tir.call_intrin("int32x8", "tir.reinterpret", x) for x in (spread, weights)]
    name = "llvm.x86.avx512.vpdpbusd.256"
    return tir.call_llvm_pure_intrin("int32x8", name, 0, tir.const(0, "int32x8"), *words)


def with_sdot(tir, spread, weights):
    halves = [
        tir.call_llvm_intrin(
            "int32x4", "llvm.aarch64.neon.sdot", tir.const(3, "uint32"), tir.const(0, "int32x4"),
            tir.call_intrin("int8x16", half, spread), tir.call_intrin("int8x16", half, weights),
        )
        for half in ("tir.vectorlow", "tir.vectorhigh")
    ]  # fmt: skip
    return tir.call_intrin("int32x8", "tir.vectorcombine", *halves)


@pytest.mark.parametrize(
    ("dot", "target"),
    [
        (with_avx2, "llvm -mcpu=core-avx2"),
        (with_vnni, "llvm -mcpu=cascadelake"),
        (with_sdot, "llvm -device=arm_cpu -mtriple=aarch64-linux-gnu -mattr=+v8.2a,+dotprod"),
    ],
)
def test_a_byte_dot_product(tvm, te, run, dot, target):
    tir = tvm.tir
    _, w, tile = products(te, 8, 4, ("uint8", "int8"), "int32")

    def code(ins, outs):
        word = tir.call_intrin("int32", "tir.reinterpret", ins[0].vload([0], "uint8x4"))
        spread = tir.call_intrin("int8x32", "tir.reinterpret", word.astype("int32x8"))
        rows = [ins[1].vload([row, 0], "int8x4") for row in range(8)]
        sums = dot(tir, spread, tir.call_intrin("int8x32", "tir.vectorcombine", *rows))
        values = (sums, tir.const(0, "int32x8"), outs[0].vload([0], "int32x8") + sums)
        return [outs[0].vstore(0, value) for value in values]

    strided = tir.decl_buffer(w.shape, "int8", offset_factor=1, strides=[te.var("row"), 1])
    options = {"binds": {w: strided}, "default_buffer_params": {"offset_factor": 1}}
    *_, Y = args = products(te, 16, 12, ("uint8", "int8"), "int32")
    s = te.create_schedule(Y.op)
    inner = s[Y].tile(Y.op.axis[0], Y.op.reduce_axis[0], 8, 4)[2]
    s[Y].tensorize(inner, te.decl_tensor_intrin(tile.op, code, **options))
    assert "llvm." in str(tvm.lower(s, args))
    x = RANDOM.integers(0, 128, 12, "uint8")
    weights = RANDOM.integers(-128, 128, (16, 12), "int8")
    assert np.array_equal(run(args, x, weights, schedule=s, target=target), weights @ x.astype(int))


def test_the_count_is_required_and_a_misspelled_overload_is_forgiven(tvm, te, run):
    tir = tvm.tir
    A = te.placeholder((2,), "uint8x8")
    B = te.compute((2,), lambda i: tir.call_llvm_pure_intrin("uint8x8", "llvm.ctpop.v8u8", 1, A[i]))
    x = RANDOM.integers(0, 256, (2, 8), "uint8")
    assert np.array_equal(run([A, B], x), np.bitwise_count(x))
    with pytest.raises(il.Error, match="must begin with a count"):
        tir.call_llvm_intrin("uint8x8", "llvm.ctpop", A[0])
    assert tvm.target.codegen.llvm_lookup_intrinsic_id("llvm.aarch64.neon.udot") > 0


def test_a_pointer_gets_its_shape_from_a_buffer(tvm):
    tir = tvm.tir
    ib = tir.ir_builder.create()
    cells = ib.pointer("int32", name="cells")
    address = tir.call_intrin("handle", "tir.address_of", cells[0])
    ib.emit(tir.Call("int32", "tir.prefetch", [address, 0, 3, 1]))
    with ib.for_range(0, 8, dtype="int32") as i, ib.if_scope(ib.likely(i < 6)):
        cells[i] = i * i
    grid = tir.decl_buffer((2, 3), "int32", data=cells.asobject())
    out = tvm.nd.empty((2, 3), "int32")
    tvm.build(tvm.IRModule.from_expr(tir.PrimFunc([grid], ib.get())))(out)
    assert out.numpy().tolist() == [[0, 1, 4], [9, 16, 25]]


def test_views_share_the_memory_of_their_data(tvm, te, run):
    tir = tvm.tir

    def last_row(ins, outs, dtype="float32"):
        ib = tir.ir_builder.create()
        scratch = ib.allocate("float32", 4, scope="local")
        shifted = tir.decl_buffer((3,), dtype, data=scratch, elem_offset=1)
        rows = ib.buffer_ptr(ins[0], shape=(2, 3))
        with ib.for_range(0, 3) as i:
            scratch[i + 1] = rows[1, i]
            ib.emit(tir.Store(outs[0].data, shifted.vload([i]).astype("float32"), i))
        return ib.get()

    A = te.placeholder((6,))
    x = np.arange(6, dtype="float32")
    assert run([A, te.extern((3,), [A], last_row)], x).tolist() == [3, 4, 5]
    with pytest.raises(il.Error, match="its data holds float32"):
        te.extern((3,), [A], lambda ins, outs: last_row(ins, outs, "int32"))


HALVE = "define float @halve(float %x) { %y = fmul float %x, 0.5  ret float %y }"


@needs_c_compiler
def test_imported_llvm_is_called_and_checked(tvm, te, run, tmp_path):
    def halves(code, dtype="float32"):
        A = te.placeholder((2,), dtype)
        B = te.compute((2,), lambda i: tvm.tir.call_pure_extern(dtype, "halve", A[i]))
        s = te.create_schedule(B.op)
        s[B].pragma(B.op.axis[0], "import_llvm", code)
        return run([A, B], np.array([3, 8], dtype), schedule=s).tolist()

    (tmp_path / "halve.ll").write_text(HALVE)
    assert halves(HALVE) == halves(str(tmp_path / "halve.ll")) == [1.5, 4]
    with pytest.raises(il.Error, match=r"expects \(float32\)"):
        halves(HALVE, "float64")
    with pytest.raises(il.Error, match="LLVM failed"):
        halves("not IR")
    with pytest.raises(il.Error, match="LLVM failed"):
        halves('define void @f() { call void asm "no such instruction", ""()  ret void }')


@needs_c_compiler
def test_a_tensor_intrinsic_calls_compiled_cpp(tvm, te, run):
    if not tvm.contrib.clang.find_clang(required=False):
        pytest.skip("there is no Clang")
    code = tvm.contrib.clang.create_llvm("""
        extern "C" void two_rows(int *y, int *x, int *w, int stride) {
            for (int i = 0; i < 2; i++) y[i] = x[0] * w[i * stride] + x[1] * w[i * stride + 1];
        }""")

    def call(ins, outs):
        x, w = ins
        pointers = outs[0].access_ptr(tvm.tir.Buffer.WRITE), x.data, w.access_ptr("r", "int32")
        return tvm.tir.call_extern("", "two_rows", *pointers, w.strides[0])

    *_, Y = args = products(te, 4, 2, ("int32", "int32"), "int32")
    s = te.create_schedule(Y.op)
    outer, inner = s[Y].split(Y.op.axis[0], 2)
    tile = products(te, 2, 2, ("int32", "int32"), "int32")[2]
    s[Y].tensorize(inner, te.decl_tensor_intrin(tile.op, call))
    s[Y].pragma(outer, "import_llvm", code)
    w = np.arange(8, dtype="int32").reshape(4, 2)
    assert run(args, np.int32([10, 1]), w, schedule=s).tolist() == [1, 23, 45, 67]
    with pytest.raises(il.Error, match="failed"):
        tvm.contrib.clang.create_llvm("not C++")
