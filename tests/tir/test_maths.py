"""The less common maths functions and C's divisions, with special values, on every target."""

import itertools
import math

import numpy as np
import pytest
from support import (
    FLOATS,
    WAYS,
    assert_same,
    edge_values,
    elementwise,
    needs_cuda,
    needs_nvrtc,
    needs_opencl,
)

import intrinlab as il
from intrinlab import te, tir

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

everywhere = pytest.mark.parametrize(
    "way",
    [
        *(pytest.param(way, id=name) for name, way in WAYS.items() if name != "generic"),
        pytest.param({"lanes": 4}, id="vector"),
        pytest.param({"target": "opencl", "engine": "native"}, id="opencl", marks=needs_opencl),
        pytest.param({"target": "cuda", "engine": "native"}, id="cuda", marks=needs_cuda),
    ],
)
CLOSE = {
    **{x: getattr(np, x) for x in ("asin", "acos", "atan", "asinh", "acosh", "atanh")},
    "sinh": np.sinh,
    "cosh": np.cosh,
    "log1p": np.log1p,
    "erf": np.vectorize(math.erf),
    "rsqrt": lambda x: 1 / np.sqrt(x),
}


def pairs(dtype):
    return np.array(list(itertools.product(edge_values(dtype), repeat=2)), dtype).T.copy()


@everywhere
@pytest.mark.parametrize("dtype", FLOATS)
def test_functions_of_floats(dtype, way):
    x, y = pairs(dtype)
    close = {name: f(x.astype("float64")) for name, f in CLOSE.items()}
    close |= {name: getattr(np, name)(x, y, dtype="float64") for name in ("atan2", "hypot")}
    exact = {name: getattr(np, name)(x) for name in ("isnan", "isinf", "isfinite")}
    exact |= {name: getattr(np, name)(x, y) for name in ("fmod", "nextafter")}
    exact["nextafter"] = np.where(x == y, y, exact["nextafter"])  # NumPy's float16 gives x

    def call_all(a, b):
        binary = ("atan2", "hypot", "fmod", "nextafter")
        return [getattr(te, f)(a, b) if f in binary else getattr(te, f)(a) for f in close | exact]

    got = dict(zip(close | exact, elementwise(call_all, x, y, **way), strict=True))
    info = np.finfo(dtype)
    for name, wanted in close.items():
        tolerances = 16 * float(info.eps), float(info.smallest_subnormal)
        np.testing.assert_allclose(got[name], wanted.astype(dtype), *tolerances, err_msg=name)
    for name, wanted in exact.items():
        assert_same(got[name], wanted, name)


@everywhere
def test_ldexp_takes_any_integer(way):
    powers = [0, 3, -140, 130, 2**40, -(2**40)]
    x, n = zip(*itertools.product(edge_values("float32"), powers), strict=True)
    x, n = np.array(x), np.array(n)
    assert_same(elementwise(te.ldexp, x, n, **way), np.ldexp(x, n.clip(-999, 999).astype("int32")))


@everywhere
@pytest.mark.parametrize("dtype", ["int8", "uint16", "int64"])
def test_division_toward_zero(dtype, way):
    a, b = pairs(dtype)
    got = elementwise(lambda x, y: [te.div(x, y), te.truncmod(x, y)], a, b, **way)
    for x, y, quotient, rest in zip(a.tolist(), b.tolist(), *got, strict=True):
        wanted = abs(x) // abs(y) * (1 if x * y > 0 else -1) if y else 0
        assert (int(quotient) - wanted) % 2 ** np.iinfo(dtype).bits == 0
        assert rest == (x - wanted * y if y else 0)


@needs_nvrtc
def test_cuda_knows_them_all():
    A = te.placeholder((4,), name="A")
    more = [te.atan2, te.hypot, te.fmod, te.nextafter, lambda x, _: te.ldexp(x, 3)]
    B = te.compute(
        (4,), lambda i: sum([getattr(te, f)(A[i]) for f in CLOSE] + [f(A[i], 2) for f in more])
    )
    s = te.create_schedule(B.op)
    s[B].bind(B.op.axis[0], te.thread_axis("threadIdx.x"))
    kernel = il.build(s, [A, B], "cuda", engine="interpreter")
    assert ".entry" in kernel.get_source("asm")


def test_min_and_max_of_many():
    x = np.array([1, 5, 9], "int32")
    got = elementwise(lambda v: [te.min(v, 7, 10 - v), tir.max(v, 2, 3, 8 - v, 0)], x)
    assert np.array(got).tolist() == [[1, 5, 1], [7, 5, 9]]


def test_a_shift_count_may_have_either_sign():
    x, count = np.array([-128, 5, 5, -7], "int8"), np.array([1, 2, 200, 9], "uint8")
    left, right = elementwise(lambda a, b: [a << b, a >> b], x, count)
    assert (left.tolist(), right.tolist()) == ([0, 20, 0, 0], [-64, 1, 0, -1])
