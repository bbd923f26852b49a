"""Calls from a kernel to the C library, and to functions that the user supplies."""

import ctypes
import gc
from ctypes import CFUNCTYPE, POINTER, c_double, c_float, c_int32, c_int64

import numpy as np
import pytest
from support import assert_same, elementwise, every_way, needs_c_compiler, run_in_child

import intrinlab as il
from intrinlab import te, tir

X = np.array([1, 8, -27, 0.5, 1000], "float32")


def emitting(*calls, **options):
    ib = tir.ir_builder.create()
    for call in calls:
        ib.emit(call)
    return il.build(ib.get(), [], **options)


@every_way
def test_the_c_library_needs_no_declaration(way):
    def cube_root(x):
        return tir.call_pure_extern("float32", "cbrtf", x)

    np.testing.assert_allclose(elementwise(cube_root, X, **way), np.cbrt(X), 1e-6)
    with pytest.raises(il.CompileError, match=r"cannot vectorize .*cbrtf"):
        elementwise(cube_root, X, lanes=4, **way)


@every_way
def test_arguments_of_every_width_and_sign_arrive(way):
    values = {"int8": -128, "uint8": 255, "int16": -2, "uint32": 2**32 - 1, "int64": -(2**63),
              "uint64": 2**64 - 1, "float32": 0.5, "float64": 0.1, "bool": True}  # fmt: skip
    kinds, seen = [np.ctypeslib.as_ctypes_type(dtype) for dtype in values], []
    note = CFUNCTYPE(ctypes.c_int8, *kinds)(lambda *args: seen.append(args) or -5)
    out = elementwise(
        lambda *args: tir.call_extern("int8", "note", *args).astype("int64"),
        *(np.array([value], dtype) for dtype, value in values.items()),
        externs={"note": note},
        **way,
    )
    assert (seen, out.tolist()) == ([tuple(values.values())], [-5])


@every_way
def test_an_extern_stage_reads_and_writes_through_addresses(way):
    @CFUNCTYPE(None, POINTER(c_float), POINTER(c_float), c_int64)
    def reverse(source, destination, count):
        for i in range(count):
            destination[i] = source[count - 1 - i]

    def call(ins, outs):
        source, destination = ins[0].access_ptr("r", offset=1), outs[0].access_ptr("w")
        return tir.call_extern("void", "reverse", source, destination, outs[0].shape[0])

    A = te.placeholder((5,), name="A")
    B = te.extern((4,), [A], call, "B")
    C = te.compute((4,), lambda i: B[i] * 2, "C")
    f = il.build(te.create_schedule(C.op), [A, C], externs={"reverse": reverse}, **way)
    del reverse
    gc.collect()  # the kernel alone keeps the function alive
    f(np.broadcast_to(X, 5), out := np.zeros(4, "float32"))
    assert_same(out, X[:0:-1] * 2)


@every_way
def test_an_address_for_writing_makes_an_output(way):
    A, ib = tir.decl_buffer((4,), "uint8", "A"), tir.ir_builder.create()
    byte, count = tir.const(9, "int32"), tir.const(2, "uint64")
    ib.emit(tir.call_extern("handle", "memset", A.access_ptr("w", offset=1), byte, count))
    f, memory = il.build(ib.get(), [A], **way), np.zeros(8, "uint8")
    with pytest.raises(ValueError, match="read-only"):
        f(np.broadcast_to(memory[:4], 4))
    f(memory[::2])
    assert memory.tolist() == [0, 0, 9, 0, 9, 0, 0, 0]


@every_way
def test_impure_calls_are_neither_merged_nor_dropped_nor_reordered(way):
    numbers = iter(range(1, 100))

    def difference(x):
        tick = tir.call_extern("int32", "tick")
        return tick * 10 + tick + tick * 0

    externs = {"tick": CFUNCTYPE(c_int32)(lambda: next(numbers))}
    assert elementwise(difference, X[:2], externs=externs, **way).tolist() == [12, 45]


@every_way
@pytest.mark.parametrize("name", ["cbrtf", "sqrtf", "fabsf"])
def test_a_supplied_function_replaces_the_c_librarys_in_that_kernel_only(way, name):
    def run(**options):
        return elementwise(lambda x: tir.call_pure_extern("float32", name, x), X[:1], **options)

    assert run(externs={name: CFUNCTYPE(c_float, c_float)(lambda x: x + 41)}, **way) == [42]
    assert run(**way) == [1]


@every_way
@pytest.mark.parametrize(
    ("kinds", "expected"),
    [((c_float, c_double), r"\(float64\) -> float32"),
     ((c_int32, c_float), r"\(float32\) -> int32"),
     ((None, c_float), r"\(float32\) -> void"), ((c_float,), r"\(\) -> float32"),
     ((c_float, POINTER(c_float)), r"\(handle\) -> float32")],
)  # fmt: skip
def test_a_call_that_contradicts_the_declared_signature_is_refused(way, kinds, expected):
    externs = {"f": CFUNCTYPE(*kinds)(lambda *args: 0)}
    with pytest.raises(il.Error, match=rf"expects {expected}, .* as \(float32\) -> float32"):
        emitting(tir.call_extern("float32", "f", tir.const(1, "float32")), externs=externs, **way)


@needs_c_compiler
def test_in_c_one_function_cannot_have_two_signatures():
    calls = [tir.call_extern("float32", "cbrtf", tir.const(1, t)) for t in ("float32", "float64")]
    with pytest.raises(il.CompileError, match=r"cbrtf .* two different signatures"):
        emitting(*calls, target="c")


@pytest.mark.parametrize("dtype", ["float32x4", "float16"])
def test_types_that_c_cannot_be_relied_on_to_pass_are_refused(dtype):
    with pytest.raises(il.Error, match=dtype):
        emitting(tir.call_extern("int32", "abs", tir.const(1, dtype)))


@pytest.mark.parametrize("externs", [{"f": print}, {"f": 1234}, {1: CFUNCTYPE(None)()}, ["f"]])
def test_externs_must_map_names_to_ctypes_functions(externs):
    with pytest.raises(il.ArgumentTypeError, match="externs"):
        emitting(tir.call_extern("void", "f"), externs=externs)


def test_a_function_that_is_nowhere_is_an_error_and_not_a_crash():
    printed = run_in_child("""
        import ctypes
        call = tir.Evaluate(tir.call_extern("int32", "no_such_function"))
        null = {"no_such_function": ctypes.CFUNCTYPE(ctypes.c_int32)()}
        for options in ({}, {"engine": "interpreter"}, {"target": "c"}, {"externs": null}):
            try:
                il.build(call, [], **options)()
            except il.CompileError as error:
                print(error)
    """)
    assert printed.count("no_such_function was not found: expected it in the C library, or") == 4
