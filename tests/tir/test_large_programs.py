"""Large programs compile, and absurd ones are refused before any work is done."""

import sys

import numpy as np
import pytest
from support import WAYS, every_way, nodes, run_in_child

import intrinlab as il
from intrinlab import kernels, te, tir


@pytest.mark.parametrize("name", [name for name in WAYS if name != "generic"])
def test_a_sum_of_2000_terms(name):
    limit = sys.getrecursionlimit()
    A = te.placeholder((2000,), "int32", "A")
    B = te.compute((1,), lambda _: sum(A[k] for k in range(2000)), "B")
    b = np.zeros(1, "int32")
    il.build(te.create_schedule(B.op), [A, B], **WAYS[name])(np.arange(2000, dtype="int32"), b)
    assert b[0] == 1999 * 1000
    assert sys.getrecursionlimit() == limit


@pytest.mark.parametrize("way", [{"engine": "interpreter"}, {}], ids=["interpreter", "native"])
def test_a_shared_subexpression_is_worked_out_once(way):
    def mix(x):
        for _ in range(50):
            x = x * x + (x >> 3)
        return x

    A = te.placeholder((3,), "uint32", "A")
    B = te.compute((3,), lambda i: mix(A[i]), "B")
    a, b = np.array([3, 77, 2**32 - 5], "uint32"), np.zeros(3, "uint32")
    il.build(te.create_schedule(B.op), [A, B], **way)(a, b)
    assert b.tolist() == mix(a).tolist()


def inlined_chain(length, formula, margin=0):
    """Stages that each read the one before, all but the last inlined. One element is left."""
    stages = [te.placeholder((1 + margin * length,), "int32", "A")]
    for left in reversed(range(length)):
        stages.append(te.compute((1 + margin * left,), lambda i: formula(stages[-1], i)))
    s = te.create_schedule(stages[-1].op)
    for stage in stages[1:-1]:
        s[stage].compute_inline()
    return s, [stages[0], stages[-1]]


def test_a_long_chain_of_inlined_stages():
    il.build(*inlined_chain(1000, lambda T, i: T[i] + 1))([5], out := np.empty(1, "int32"))
    assert out.tolist() == [1005]


def test_inlined_stencils_read_each_element_once():
    """There are 3**12 paths from the result to the 25 inputs."""
    program = inlined_chain(12, lambda T, i: T[i] ^ T[i + 1] + T[i + 2], margin=2)
    kernel, expected = il.build(*program), np.arange(25, dtype="int32") ** 3
    assert len(nodes(kernel.lowered, tir.Load)) == 25
    kernel(expected, out := np.empty(1, "int32"))
    for _ in range(12):
        expected = expected[:-2] ^ expected[1:-1] + expected[2:]
    assert out.tolist() == expected.tolist()


def with_a_temporary(size):
    """Writes the last element of a temporary, and one that the compiler cannot foresee."""
    ib, x = tir.ir_builder.create(), tir.decl_buffer((2,), "int64", "x")
    large = ib.allocate("int64", (size,), "large")
    large[size - 1] = 7
    large[x[0]] = 8
    ib.buffer_ptr(x)[1] = large[size - 1] + large[x[0]]
    return ib.get(), [x, *([size] if isinstance(size, tir.Var) else [])]


@every_way
def test_a_temporary_larger_than_the_stack(way):
    il.build(*with_a_temporary(2**23), **way)(x := np.zeros(2, "int64"))
    assert x[1] == 15


@every_way
def test_a_temporary_past_the_limit_raises_and_the_kernel_still_works(way):
    kernel, x = il.build(*with_a_temporary(te.size_var("n")), **way), np.zeros(2, "int64")
    for n in (2**44, 2**61 + 1, 2**63 - 1):  # in bytes, the second wraps around to 8
        with pytest.raises(il.KernelError, match="not enough memory for large"):
            kernel(x, n)
    kernel(x, 5)
    assert x[1] == 15


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_running_out_of_memory_raises():
    printed = run_in_child(f"""
        import resource
        n, rows = te.size_var("n"), te.size_var("rows")
        large = te.compute((rows, n), lambda i, j: i + j, "large")
        last = te.compute((rows,), lambda i: large[i, 0] + large[i, n - 1])
        s = te.create_schedule(last.op)
        s[large].compute_at(s[last], last.op.axis[0])
        s[last].parallel(last.op.axis[0])
        built = [il.build(s, [n, last], **way) for way in {list(WAYS.values())}]
        resource.setrlimit(resource.RLIMIT_AS, (2**36, 2**36))
        for kernel in built:
            out = np.zeros(3, "int64")
            try:
                kernel(2**34, out)
            except il.KernelError as error:
                kernel(10, out)
                print("not enough memory for large" in str(error), out)
    """)
    assert printed.splitlines() == ["True [ 9 11 13]"] * len(WAYS)


def test_an_array_of_more_than_2_to_the_31_elements():
    """Pages of zeros that are only read take no memory."""
    rows, length = 2**16 + 3, 2**15
    a, expected = np.zeros((rows, length), "uint8"), np.zeros(rows, "int32")
    for row, value in [(0, 1), (2**16 - 1, 2), (2**16, 3), (-1, 4)]:
        a[row, -1] = expected[row] = value
    assert np.array_equal(kernels.matmul_int8(a, np.ones((length, 1), "int8"))[:, 0], expected)

    flat, at = te.placeholder((te.size_var(),), "uint8"), te.placeholder((rows,), "int64")
    picked = te.compute((rows,), lambda i: flat[at[i]].astype("int32"))
    s, out = te.create_schedule(picked.op), np.empty_like(expected)
    s[picked].vectorize(picked.op.axis[0])
    il.build(s, [flat, at, picked])(a.ravel(), np.arange(1, rows + 1) * length - 1, out)
    assert np.array_equal(out, expected)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: sum([tir.Var("x")] * 10**6), "levels deep.*use a reduction"),
        (lambda: tir.Ramp(0, 1, 10**9), "lanes must be between 2 and 1024"),
        (lambda: te.placeholder((2**40, 2**40)), "more than the limit"),
        (lambda: te.placeholder((-1,)), "negative size"),
        (lambda: te.placeholder((2**70,)), "each size in the shape of placeholder must be between"),
        (lambda: te.placeholder((1,) * 65), "65 axes, and the limit is 64"),
        (lambda: te.placeholder((1,), "int8x1025"), "1 to 1024 lanes"),
        (lambda: tir.const(np.arange(10**7)), "number of values must be between 1 and 1024"),
        (lambda: tir.Var("x", "float32") + 10**400, "too large for any float"),
        (lambda: il.lower(tir.Evaluate(tir.const(0)), [te.var() for _ in range(1025)]), "is 1024"),
        (lambda: il.lower(*inlined_chain(1300, lambda T, i: T[i] * 3 + 1)), "levels deep"),
    ],
)
def test_refused(make, reason):
    with pytest.raises(il.ArgumentValueError, match=reason):
        make()
