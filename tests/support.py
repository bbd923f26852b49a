"""Helpers that many test files share."""

import importlib.util
import os
import shutil
import subprocess
import sys
import textwrap

import ml_dtypes
import numpy as np
import pytest

import intrinlab as il
from intrinlab import te, tir

HAS_C_COMPILER = bool(os.environ.get("CC") or shutil.which("cc"))
needs_c_compiler = pytest.mark.skipif(not HAS_C_COMPILER, reason="there is no C compiler")

# Every way in which any program can run here, as keywords for `build`.
WAYS = {
    "interpreter": {"engine": "interpreter"},
    "native": {},
    "generic": {"target": "generic"},
    **({"c": {"target": "c"}} if HAS_C_COMPILER else {}),
}
every_way = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)

# CI installs PoCL, NVRTC and Chromium, and sets this so that their tests fail rather than skip.
TOOLS_ARE_REQUIRED = bool(os.environ.get("INTRINLAB_REQUIRE_TOOLS"))
needs_opencl = pytest.mark.skipif(
    not (TOOLS_ARE_REQUIRED or il.Target("opencl").runs_here), reason="no OpenCL device"
)
needs_nvrtc = pytest.mark.skipif(
    not (TOOLS_ARE_REQUIRED or importlib.util.find_spec("cuda")), reason="no cuda-bindings"
)
needs_cuda = pytest.mark.cuda
# Every way in which a program with blocks and threads can run.
gpu_ways = pytest.mark.parametrize(
    "way",
    [
        pytest.param({"target": "cuda", "engine": "interpreter"}, id="interpreter"),
        pytest.param({"target": "native"}, id="cpu"),
        pytest.param({"target": "opencl", "engine": "native"}, id="opencl", marks=needs_opencl),
        pytest.param({"target": "cuda", "engine": "native"}, id="cuda", marks=needs_cuda),
    ],
)

INTEGERS = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", "float32", "float64"]


def edge_values(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if "float" in dtype:
        info = ml_dtypes.finfo(dtype)
        ordinary = [0, -0.0, 1, -1, 0.5, -2.5, 3, 7.25, 255.5, -129, 0.1]
        extreme = [np.inf, -np.inf, np.nan, info.max, info.min, info.tiny, info.smallest_subnormal]
        return np.array(ordinary + extreme, dtype)
    info = np.iinfo(dtype)
    values = [0, 1, 2, 3, 7, 8, info.bits - 1, info.bits, 100, info.max, info.max - 1]
    return np.array(values + [-1, -3, -7, info.min, info.min + 1] * (info.min < 0), dtype)


def random_values(rng, dtype, shape):
    """Any bit pattern of an integer type, and moderate floats."""
    dtype = np.dtype(dtype)
    if "float" in dtype.name:
        return rng.normal(0, 10, shape).astype(dtype)
    info = np.iinfo(dtype)
    return rng.integers(info.min, info.max, shape, dtype, endpoint=True)


def elementwise(function, *arrays, lanes=None, **options):
    """Apply `function`, which may return several values, to each element of 1-D arrays."""
    n = te.size_var("n")
    inputs = [te.placeholder((n,), array.dtype, f"x{i}") for i, array in enumerate(arrays)]
    result = te.compute((n,), lambda i: function(*(x[i] for x in inputs)), "y")
    tensors = result if isinstance(result, tuple) else (result,)
    s = te.create_schedule(tensors[0].op)
    if lanes:
        s[tensors[0]].vectorize(s[tensors[0]].split(tensors[0].op.axis[0], lanes, tail="guard")[1])
    elif il.Target(options.get("target", "native")).is_gpu:
        s[tensors[0]].bind(tensors[0].op.axis[0], te.thread_axis("blockIdx.x"))
    outputs = [np.zeros(len(arrays[0]), tensor.dtype) for tensor in tensors]
    il.build(s, [*inputs, *tensors], **options)(*arrays, *outputs)
    return outputs if isinstance(result, tuple) else outputs[0]


def on_vectors(function, *arrays, **options):
    """Apply `function` once, to whole arrays as vectors."""
    inputs = [te.placeholder((1,), f"{array.dtype}x{len(array)}") for array in arrays]
    result = te.compute((1,), lambda i: function(*(x[i] for x in inputs)))
    out = np.zeros([int(size) for size in result.array_shape], result.dtype.numpy)
    kernel = il.build(te.create_schedule(result.op), [*inputs, result], **options)
    kernel(*(array[None] for array in arrays), out)
    return out[0]


def vector_add(n=None, name="add", **options):
    n = te.var("n") if n is None else n
    A, B = (te.placeholder((n,), name=label) for label in "AB")
    C = te.compute((n,), lambda i: A[i] + B[i], "C")
    return il.build(te.create_schedule(C.op), [A, B, C], name=name, **options)


def nodes(thing, kind):
    """The nodes of one class in a statement, a function or a lowered program."""
    found = []
    body = getattr(thing, "function", thing)
    body = body.body if isinstance(body, tir.Function) else body
    tir.post_order_visit(body, lambda node: found.append(node) if isinstance(node, kind) else None)
    return found


def assert_same(got, expected, label=""):
    """Equal values and dtypes, NaN for NaN, and zeros of the same sign."""
    if got.dtype == "bfloat16" == np.asarray(expected).dtype:  # NumPy finds no NaN in those
        got, expected = got.astype("float32"), expected.astype("float32")
    np.testing.assert_array_equal(got, expected, err_msg=label, strict=True)
    if got.dtype.kind == "f":
        zeros = expected == 0
        np.testing.assert_array_equal(np.signbit(got[zeros]), np.signbit(expected[zeros]), label)


def run_in_child(code):
    """Run Python code in a process of its own, which must survive, and return what it printed."""
    prelude = "import numpy as np\nimport intrinlab as il\nfrom intrinlab import isa, te, tir\n"
    child = subprocess.run(
        [sys.executable, "-c", prelude + textwrap.dedent(code)],
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert child.returncode == 0, child.stderr
    return child.stdout


def as_users_hold_it(array):
    """The same values, in each of the forms that a kernel must accept."""
    read_only = array.copy()
    read_only.flags.writeable = False
    unaligned = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    unaligned[...] = array
    return {
        "list": array.tolist(),
        "strided": np.repeat(array, 2, axis=-1)[..., ::2],
        "reversed": array[::-1].copy()[::-1],
        "fortran": np.asfortranarray(array),
        "read-only": read_only,
        "unaligned": unaligned,
        "byte-swapped": array.astype(array.dtype.newbyteorder()),
        "foreign tensor": ForeignTensor(array.copy()),
    }


class ForeignTensor:
    """Shares its memory through `__array__`, as a CPU tensor of PyTorch does."""

    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array.view()
