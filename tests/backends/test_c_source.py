"""The C that the target "c" writes: readable, free of warnings and of undefined behaviour."""

import functools
import itertools
import operator
import os
import re
import subprocess

import numpy as np
import pytest
from fuzz import computations
from support import assert_same, edge_values, needs_c_compiler, on_vectors, vector_add

import intrinlab as il
from intrinlab import te, tir
from intrinlab.backends.c.helpers import memory_type_of

pytestmark = needs_c_compiler

SANITIZE = ["-fsanitize=undefined,float-cast-overflow", "-fno-sanitize-recover=all"]


@pytest.fixture(autouse=True)
def warnings_are_errors(monkeypatch):
    monkeypatch.setenv("CC", f"{os.environ.get('CC', 'cc')} -Wall -Werror -Wstrict-aliasing")


def test_the_source_reads_like_the_loop_that_one_would_write():
    source = vector_add(target="c").get_source()
    assert (
        "int32_t il_add(const float *restrict A, const float *restrict B, float *restrict C, "
        "int64_t n) {"
    ) in source
    assert "    for (int64_t i = 0; i < n; ++i) {\n        C[i] = A[i] + B[i];\n    }\n" in source


@pytest.mark.parametrize(
    ("old", "new"), [("float32", "uint32"), ("uint8", "float64"), ("int64", "int16")]
)
def test_reinterpret_casts_no_pointer(old, new):
    x = np.arange(1, 17).astype(old)
    with il.record() as ran:
        got = on_vectors(lambda v: tir.reinterpret(f"{new}x{x.view(new).size}", v), x, target="c")
    assert_same(got, x.view(new))
    assert not re.search(r"\*\s*\)", ran[0].get_source())


@pytest.mark.parametrize(
    "name", ["int", "status", "lane", "done", "free", "expf", "INT64_MAX", "il_t1", "π 2", "*/", ""]
)
def test_any_name_will_do_for_a_tensor_a_size_and_a_loop(name):
    n = te.size_var(name)
    A = te.placeholder((n,), name=name)
    T = te.compute((n,), lambda i: tir.exp(A[i]), name)
    k = te.reduce_axis((0, n), name)
    B = te.compute((1,), lambda i: te.sum(T[k], axis=k), name)
    il.build(te.create_schedule(B.op), [A, B], "c", name)([0, 0], out := np.zeros(1, "float32"))
    assert out == 2


def test_a_kernel_may_be_named_for_its_operation_and_dtype():
    a = np.array([1, 2], "int32")
    assert_same(on_vectors(operator.add, a, a, target="c", name="add_int32"), a + a)


def test_values_and_buffers_that_are_never_read_draw_no_warning():
    A, ib = tir.decl_buffer((2,), "int32", "A"), tir.ir_builder.create()
    ib.let("ignored", tir.atomic_add(tir.address_of(A[0]), 1))
    ib.emit(tir.atomic_add(tir.address_of(A[1]), 2))
    ib.allocate("int32", 4, "scratch")[0] = A[0]
    il.build(ib.get(), [A], "c")(out := np.zeros(2, "int32"))
    assert out.tolist() == [1, 2]


def test_a_program_whose_last_stores_gcc_12_dropped():
    def program(x, y, z):
        picked = y[x.astype("int32")].astype("uint64")
        swapped = tir.reinterpret("uint64x16", tir.reinterpret("uint8x128", picked)[::-1])
        top = tir.reduce_max(x.astype("uint32")) + tir.popcount(tir.const(3, "uint32x16"))
        mask = y[x.astype("int32")] >= (tir.reduce_max(z) + tir.popcount(z)).astype("int64")
        limit = tir.bits_to_mask(tir.mask_to_bits(mask) >> 1, 16).astype("int64")
        top = top.astype("float32")
        parts = [swapped, tir.max(7, y[y.astype("int32")]), top, tir.compress(top, top < limit)]
        return tir.vectorcombine("float64x64", *(part.astype("float64") for part in parts))

    arrays = [np.arange(5, 21).astype(dtype) for dtype in ("float32", "int64", "uint8")]
    expected = on_vectors(program, *arrays, engine="interpreter")
    assert_same(on_vectors(program, *arrays, target="c"), expected)


@functools.cache
def has_sanitizer():
    command = ["cc", *SANITIZE, "-xc", "-", "-o", os.devnull]
    return not subprocess.run(command, input=b"int main(){}", capture_output=True).returncode


def run_sanitized(folder, kernel, inputs, output):
    """Run a kernel from a C program that stops at undefined behaviour, and fill in `output`."""
    if not has_sanitizer():
        pytest.skip("the C compiler has no sanitizer")
    arrays, function = [*inputs, output], kernel.lowered.function
    lengths = {
        size: length
        for buffer, array in zip(function.params, arrays, strict=True)
        for size, length in zip(buffer.shape, array.shape, strict=False)
    }
    lines = [kernel.get_source(), "#include <stdio.h>", "int main(void) {"]
    for i, (buffer, array) in enumerate(zip(function.params, arrays, strict=True)):
        lines.append(f"static {memory_type_of(buffer.dtype)} a{i}[{array.size}];")
        lines.append(f"if (!fread(a{i}, sizeof a{i}, 1, stdin)) return 99;")
    args = [*(f"a{i}" for i in range(len(arrays))), *(str(lengths[n]) for n in function.sizes)]
    lines.append(f"int status = il_kernel({', '.join(args)});")
    lines.append(f"fwrite(a{i}, sizeof a{i}, 1, stdout); return status; }}")
    command = ["cc", "-std=c11", *SANITIZE, "-xc", "-", "-lm", "-o", folder / "main"]
    subprocess.run(command, input="\n".join(lines), text=True, check=True)
    ran = subprocess.run(folder / "main", input=b"".join(map(bytes, arrays)), capture_output=True)
    assert ran.returncode == 0, ran.stderr.decode()
    output.flat = np.frombuffer(ran.stdout, output.dtype)


def run_on_all_pairs(folder, dtype, operations):
    """Return the operands, and a row of results for each operation."""
    a, b = np.array(list(itertools.product(edge_values(dtype), repeat=2))).T.copy()
    A, B = (tir.decl_buffer(a.shape, dtype, name) for name in "AB")
    ib, shape = tir.ir_builder.create(), (len(operations), len(a))
    out = ib.buffer_ptr(tir.decl_buffer(shape, "int64", "out"))
    with ib.for_range(0, len(a)) as i:
        for row, operation in enumerate(operations):
            out[row, i] = operation(A[i], B[i]).astype("int64")
    got = np.zeros(shape, "int64")
    run_sanitized(folder, il.build(ib.get(), [A, B, out], "c"), [a, b], got)
    return a, b, got


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "int64", "uint64"])
def test_integer_arithmetic_is_defined_for_every_input(tmp_path, dtype):
    names = ["add", "sub", "mul", "floordiv", "mod", "lshift", "rshift", "xor", "lt"]
    operations = [
        *(getattr(operator, name) for name in names),
        lambda a, b: -a,
        lambda a, b: abs(a),
        lambda a, b: ~a == b,
        lambda a, b: (a * b).astype("bool") | ~(a < b),
        lambda a, b: (a < b) == (b & 1 != 0),
        lambda a, b: a * 65535 % 1000 if dtype != "int8" else a * 127,
    ]
    a, b, got = run_on_all_pairs(tmp_path, dtype, operations)
    with np.errstate(all="ignore"):
        assert_same(got, np.array([operation(a, b).astype("int64") for operation in operations]))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_converting_floats_is_defined_for_every_input(tmp_path, dtype):
    def saturated(x, limits):
        return 0 if x != x else int(min(max(x, limits.min), limits.max))

    kinds = ["int8", "uint8", "int32", "uint32", "int64"]
    operations = [lambda a, b, kind=kind: (a * b).astype(kind) for kind in kinds]
    operations.append(lambda a, b: (a * b).astype("bool"))
    a, b, got = run_on_all_pairs(tmp_path, dtype, operations)
    with np.errstate(all="ignore"):
        products = (a * b).tolist()
    expected = [[saturated(x, np.iinfo(kind)) for x in products] for kind in kinds]
    assert got.tolist() == [*expected, list(map(bool, products))]


DEFINITIONS = {
    "product with bias": """
T0 = te.compute((n, p), lambda i, j: B[i, j] * 2, "T0")
k = te.reduce_axis((0, n), "k")
T1 = te.compute((m, p), lambda i, j: te.sum(A[i, k] * T0[k, j], axis=[k]), "T1")
T2 = te.compute((m, p), lambda i, j: te.max(T1[i, j], 0) + j.astype("int32"), "T2")
""",
    "padded pooling": """
def padded(y, x):
    return te.if_then_else(te.all(y >= 1, y <= m, x >= 1, x <= n), A[y - 1, x - 1], -7)
T0 = te.compute((m + 2, n + 2), padded, "T0")
r, k = te.reduce_axis((0, 3), "r"), te.reduce_axis((-1, 2), "k")
T1 = te.compute((m, n), lambda y, x: te.max(T0[y + r, x + 1 + k], axis=[r, k]), "T1")
""",
    "shared and flipped": """
T0 = te.compute((m, n), lambda i, j: A[i, j] // 3, "T0")
T1 = te.compute((n, m), lambda j, i: T0[m - 1 - i, j] - T0[i, j // 2], "T1")
T2 = te.compute((n, m), lambda j, i: te.if_then_else(T1[j, i] > 0, T0[i, j], T1[j, i] % 5), "T2")
""",
    "strided sum with a condition": """
T0 = te.compute((m * n,), lambda i: A[i // n, i % n] + 1, "T0")
k = te.reduce_axis((0, m), "k")
T1 = te.compute((n, 2), lambda j, i: te.sum(T0[k * n + j], axis=[k], where=k % 2 == i), "T1")
""",
}


@pytest.mark.parametrize("definition", DEFINITIONS.values(), ids=DEFINITIONS)
def test_whole_programs_with_vector_tails_pass_the_sanitizer(tmp_path, definition):
    sizes = {"m": 7, "n": 5, "p": 3}
    _, tensors, arrays, expected = computations.prepare(definition, ["int32"] * 2, sizes, ["n"])
    s = te.create_schedule(tensors[-1].op)
    for stage in (stage for stage in s.stages if stage.op.axis):
        stage.vectorize(stage.split(stage.op.axis[-1], 4, tail="guard")[1])
    got = np.zeros(expected.shape, "int32")
    run_sanitized(tmp_path, il.build(s, tensors, "c"), arrays, got)
    np.testing.assert_array_equal(got, expected)
