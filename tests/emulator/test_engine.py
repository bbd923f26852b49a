"""Real Arm machine code under Unicorn: linking, memory, helpers, faults and counting."""

import ctypes
import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import (
    FLOATS,
    as_users_hold_it,
    assert_same,
    edge_values,
    elementwise,
    on_vectors,
    random_values,
    run_in_child,
    vector_add,
)

import intrinlab as il
from intrinlab import te, tir
from intrinlab.viz.assembly_loops import clean, find_loops, mnemonics

X = np.array([1, 8, 27, 0.5, 0.001], "float32")
SCALARS = {"int8": -128, "float32": 0.5, "int64": -(2**63), "uint8": 255, "float64": 0.1,
           "int16": -2, "uint64": 2**64 - 1, "bool": True, "uint32": 2**32 - 1}  # fmt: skip


@pytest.fixture(params=["arm64-neon", "armv7-neon"])
def way(request):
    return {"target": request.param, "engine": "emulator"}


def build(write, args, **options):
    ib = tir.ir_builder.create()
    write(ib, *(ib.buffer_ptr(x) if isinstance(x, tir.Buffer) else x for x in args))
    return il.build(ib.get(), args, **options)


def assert_as_interpreted(function, *arrays, **way):
    expected = elementwise(function, *arrays, engine="interpreter")
    for number, got in enumerate(elementwise(function, *arrays, **way)):
        assert_same(got, expected[number], f"result {number}")


def test_arrays_in_any_form_and_of_any_length(way):
    add = vector_add(**way)
    assert add.engine == "emulator"
    for label, held in as_users_hold_it(X).items():
        add(held, X, (out := np.zeros(10, "float32"))[::2])
        assert_same(out, np.stack([X + X, X * 0], axis=1).ravel(), label)
    for n in (0, 1, 1023, 1024, 1025):
        x, out = np.arange(n, dtype="float32"), np.zeros(n, "float32")
        add(x, x, out)
        assert_same(out, 2 * x)


def test_constant_pools(way):
    x, order = np.arange(16, dtype="uint8"), np.random.default_rng(0).permutation(16)

    def program(x):
        steps = tir.Ramp(tir.const(3, "int32"), tir.const(1234567, "int32"), 16)
        return (x[order].astype("int32") * steps).astype("float64") * 0.123456789

    expected = order * (3 + 1234567 * np.arange(16)) * 0.123456789
    assert_same(on_vectors(program, x, **way), expected)


@pytest.mark.parametrize("size", [5, 8000, 100_000, None], ids=str)
def test_stack_and_heap_buffers(way, size):
    n = te.size_var("n") if size is None else size

    def reverse(ib, x, out):
        with ib.for_range(0, 3):
            copy = ib.allocate("int32", (n,))
            with ib.for_range(0, n) as i:
                copy[i] = x[i] + out[i]
            with ib.for_range(0, n) as i:
                out[i] = copy[n - 1 - i]

    x = np.arange(size or 777, dtype="int32")
    f = build(reverse, [tir.decl_buffer((n,), "int32", name) for name in "xy"], **way)
    f(x, out := np.zeros_like(x))
    assert_same(out, x + 2 * x[::-1])


def test_a_buffer_too_large_is_an_error(way):
    def scratch(ib, out, n):
        large = ib.allocate("uint8", (n,), "large")
        with ib.for_range(0, 8) as i:
            large[i * out[0]] = 1
        out[0] = large[out[0]].astype("int64")

    f = build(scratch, [tir.decl_buffer((1,), "int64"), te.size_var("n")], **way)
    for n in (2**32 - 2**20, 2**32 - 1, 2**32 + 100, 2**40):
        with pytest.raises(il.KernelError, match="not enough memory for large"):
            f(np.ones(1, "int64"), n)


@pytest.mark.parametrize("dtype", ["int16", "int32", "uint32", "int64", "uint64"])
def test_division(way, dtype):
    values = np.append(edge_values(dtype), random_values(np.random.default_rng(0), dtype, 4))
    a, b = np.array(list(itertools.product(values, repeat=2))).T
    quotient, remainder = elementwise(lambda a, b: (a // b, a % b), a, b, **way)
    with np.errstate(all="ignore"):
        assert_same(quotient, a // b)
        assert_same(remainder, a % b)


@pytest.mark.parametrize("source", [*FLOATS, "int64", "uint64"])
def test_conversions(way, source):
    x = np.append(edge_values(source), random_values(np.random.default_rng(0), source, 20))
    if source == "float64":  # rounding these twice, by way of float32, would be wrong
        x = np.append(x, [1 + 2**-11 + 2**-40, 2.0**63, -(2.0**63), 2.0**64, 1e19])
    dtypes = [*FLOATS, "int64", "uint64", "int32"]
    assert_as_interpreted(lambda x: tuple(x.astype(dtype) for dtype in dtypes), x, **way)


@pytest.mark.parametrize("dtype", FLOATS)
def test_exact_float_arithmetic(way, dtype):
    def program(a, b):
        rounded = tir.floor(a), tir.ceil(a), tir.round(a), tir.trunc(a)
        return *rounded, a + b, a * b, a / b, tir.sqrt(a), tir.fma(a, b, a), a < b, abs(a)

    a, b = np.array(list(itertools.product(edge_values(dtype), repeat=2))).T
    assert_as_interpreted(program, a, b, **way)
    if dtype == "float32" and way["target"] == "armv7-neon":  # its vectors have no subnormals
        a, b = (np.where(abs(x) < 1e-30, 0, x) for x in (a, b))
    assert_as_interpreted(program, a, b, lanes=4, **way)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("fast_math", [False, True])
def test_the_maths_library(way, dtype, fast_math):
    names, x = ["sin", "cos", "tan", "tanh", "exp", "exp2", "log", "log2", "log10"], X.astype(dtype)

    def program(x):
        two, ten = (tir.const(base, dtype) for base in (2, 10))
        powers = (
            tir.power(x, x / 4),
            tir.power(ten, x),
            tir.power(two, x.astype("int32")),
            tir.power(x, 5),
        )
        return *(getattr(tir, name)(x) for name in names), *powers

    expected = [*(getattr(np, name)(x) for name in names), x ** (x / 4), 10**x, 2 ** (x // 1), x**5]
    np.testing.assert_allclose(elementwise(program, x, fast_math=fast_math, **way), expected, 1e-5)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_llvm_intrinsics_with_an_integer_exponent(way, dtype):
    def program(x, n):
        return tuple(tir.call_llvm_intrin(dtype, f"llvm.{f}", x, n) for f in ("ldexp", "powi"))

    x, n = X.astype(dtype), np.array([9, -2, 3, 0, 1], "int32")
    np.testing.assert_allclose(elementwise(program, x, n, **way), [x * 2.0**n, x**n], 1e-6)


def test_loops_that_become_memset_and_memcpy(way):
    n = te.size_var("n")

    def fill_and_copy(ib, x, filled, copied):
        with ib.for_range(0, n) as i:
            filled[i] = 200
        with ib.for_range(0, n) as i:
            copied[i] = x[i]

    f = build(fill_and_copy, [tir.decl_buffer((n,), "uint8", name) for name in "xyz"], **way)
    assert "memset" in f.get_source("asm") and "memcpy" in f.get_source("asm")
    x, out = np.arange(5000).astype("uint8"), np.zeros((2, 5000), "uint8")
    f(x, *out)
    assert_same(out, np.stack([x * 0 + 200, x]))


def test_many_scalars_of_mixed_types(way):
    values = [*SCALARS.items()] * 3 + [("float64", 7.0)] * 9
    scalars = [te.var(f"x{i}", dtype) for i, (dtype, _) in enumerate(values)]

    def note(ib, *args):
        for i, scalar in enumerate(args[:-1]):
            args[-1][i] = scalar.astype("float64")

    f = build(note, [*scalars, tir.decl_buffer((len(values),), "float64")], **way)
    f(*(value for _, value in values), out := np.zeros(len(values)))
    assert out.tolist() == [float(value) for _, value in values]


def test_an_extern_gets_arguments_of_every_type(way):
    values, seen = [*SCALARS.items()] * 2, []
    kinds = [np.ctypeslib.as_ctypes_type(dtype) for dtype, _ in values]
    note = ctypes.CFUNCTYPE(ctypes.c_double, *kinds)(lambda *args: seen.append(args) or 0.1)
    out = elementwise(
        lambda *args: tir.call_extern("float64", "note", *args),
        *(np.array([value], dtype) for dtype, value in values),
        externs={"note": note},
        **way,
    )
    assert (seen, out.tolist()) == ([tuple(value for _, value in values)], [0.1])


def test_an_extern_returns_every_type(way):
    externs = {
        f"get_{dtype}": ctypes.CFUNCTYPE(np.ctypeslib.as_ctypes_type(dtype))(lambda x=value: x)
        for dtype, value in SCALARS.items()
    }

    def call_each(_):
        return tuple(tir.call_extern(t, f"get_{t}").astype("float64") for t in SCALARS)

    results = elementwise(call_each, X[:1], externs=externs, **way)
    assert [x[0] for x in results] == [float(value) for value in SCALARS.values()]


def test_an_extern_reads_and_writes_through_addresses(way):
    floats = ctypes.POINTER(ctypes.c_float)

    @ctypes.CFUNCTYPE(None, floats, floats, ctypes.c_int64)
    def reverse(source, destination, count):
        for i in range(count):
            destination[i] = source[count - 1 - i]

    def call(ins, outs):
        return tir.call_extern(
            "void",
            "reverse",
            ins[0].access_ptr("r", offset=1),
            outs[0].access_ptr("w"),
            outs[0].shape[0],
        )

    A = te.placeholder((5,), name="A")
    B = te.extern((4,), [A], call, "B")
    C = te.compute((4,), lambda i: tir.call_pure_extern("float32", "cbrtf", B[i]), "C")
    f = il.build(te.create_schedule(C.op), [A, C], externs={"reverse": reverse}, **way)
    f(X, out := np.zeros(4, "float32"))
    np.testing.assert_allclose(out, np.cbrt(X[:0:-1]), 1e-6)


def test_a_users_extern_wins_over_a_helper_of_the_same_name(way):
    seen = []
    externs = {"free": ctypes.CFUNCTYPE(None, ctypes.c_int32)(seen.append)}
    call = tir.call_extern("void", "free", tir.const(7, "int32"))
    build(lambda ib: ib.emit(call), [], externs=externs, **way)()
    assert seen == [7]


@pytest.mark.parametrize("dtype", ["int32", "int64", "float32", "float64"])
def test_atomics_in_a_parallel_loop(way, dtype):
    def histogram(ib, x, counts):
        with ib.for_range(0, 200, kind="parallel") as i:
            ib.emit(tir.atomic_add(tir.address_of(counts[x[i]]), tir.const(3, dtype)))

    x = np.random.default_rng(0).integers(0, 5, 200)
    f = build(histogram, [tir.decl_buffer((200,), "int64"), tir.decl_buffer((5,), dtype)], **way)
    f(x, counts := np.ones(5, dtype))
    assert_same(counts, (1 + 3 * np.bincount(x)).astype(dtype))


def move(kind="serial", **options):
    """`out[to] = x[source]`, at indices known only when it runs."""

    def write(ib, x, out, where):
        with ib.for_range(0, 2, kind=kind) as i:
            out[where[1] - i] = x[where[0]]

    arrays = [tir.decl_buffer((5,), "float32", name) for name in ("x", "out")]
    return build(write, [*arrays, tir.decl_buffer((2,), "int64")], **options)


@pytest.mark.parametrize("kind", ["serial", "parallel"])
def test_a_failed_check_is_an_error_even_beyond_32_bits(way, kind):
    f, out = move(kind, **way), np.zeros(5, "float32")
    for where in ([5, 1], [0, -1], [2**32, 1]):
        with pytest.raises(il.KernelError, match="out of bounds"):
            f(X, out, where)
    f(X, out, [2, 4])
    assert out.tolist() == [0, 0, 0, 27, 27]


def test_a_fault_of_an_unchecked_kernel_names_the_array(way):
    f, out = move(checked=False, **way), np.zeros(5, "float32")
    faults = {
        (5, 1): "read byte 20 of x, which has 20 bytes",
        (0, 5): "write byte 20 of out",
        (2**28, 1): "read the address 0x.*, where there is no array",
    }
    for where, message in faults.items():
        with pytest.raises(il.KernelError, match=message):
            f(X, out, where)
    f(X, out, [2, 4])
    assert out.tolist() == [0, 0, 0, 27, 27]


def test_a_cpu_whose_code_uses_sve():
    x, way = np.arange(1, 12), {"target": "llvm -mcpu=neoverse-v1", "engine": "emulator"}
    with il.record() as ran:
        assert_same(elementwise(lambda x: x * x // (x + 3), x, lanes=4, **way), x * x // (x + 3))
    assert "ptrue" in ran[0].get_source("asm")


def test_a_trap_is_an_error(way):
    f = build(lambda ib: ib.emit(tir.call_llvm_intrin("void", "llvm.trap")), [], **way)
    with pytest.raises(il.KernelError, match="trapped"):
        f()


def count_of(f, n):
    f(np.ones(n, "int32"), out := np.zeros(n, "int32"))
    assert (out == 4).all()
    return f.instruction_count


def triple_and_one(lanes, **way):
    A = te.placeholder((te.size_var("n"),), "int32")
    B = te.compute(A.shape, lambda i: A[i] * 3 + 1)
    s = te.create_schedule(B.op)
    if lanes:
        s[B].vectorize(s[B].split(B.op.axis[0], lanes)[1])
    return il.build(s, [A, B], **way)


def test_the_instruction_count_is_exact_and_shows_vectorization(way):
    scalar, vector = triple_and_one(None, **way), triple_and_one(16, **way)
    with pytest.raises(il.Error, match="no instruction count"):
        _ = scalar.instruction_count
    count = count_of(scalar, 1600)
    assert count_of(scalar, 1600) == count > 3 * count_of(vector, 1600)
    (loop,) = find_loops(clean(scalar.get_source("asm")))
    each = len(mnemonics(loop.lines))
    assert count_of(scalar, 1601) == count + each
    long = 2**24 // each + 5000  # the emulator stops for breath on the way
    assert count_of(scalar, 1600 + long) == count + each * long


def test_only_the_emulator_counts():
    with pytest.raises(il.Error, match='engine="emulator"'):
        count_of(triple_and_one(None), 4)


def test_calls_from_several_threads(way):
    add = vector_add(**way)

    def call(n):
        add(x := np.arange(5000 + n, dtype="float32"), x, out := np.zeros_like(x))
        return (out == 2 * x).all()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(call, range(24)))


def test_a_missing_unicorn_gives_the_install_line():
    printed = run_in_child("""
        import sys
        sys.modules["unicorn"] = None
        cnt = isa.lookup("cnt_64")
        print(cnt.evaluate([7] * 8)[0])
        try:
            cnt.evaluate([7] * 8, engine="emulator")
        except il.Error as error:
            print(error)
    """)
    assert printed.startswith("3\nthis needs unicorn") and 'pip install ".[emulator]"' in printed
