"""`exp` and `log`: within 2 ulp on a sample of float32, and exact at the special values."""

import numpy as np
import pytest
from kernels.integer_references import on_each
from support import assert_same

from intrinlab import kernels

INF, NAN = np.inf, np.nan
SPECIALS = {
    "exp": [(0, 1), (-0.0, 1), (INF, INF), (-INF, 0), (NAN, NAN), (88.73, INF), (3e38, INF),
            (-104, 0), (-3e38, 0), (1e-45, 1)],
    "log": [(1, 0), (0, -INF), (-0.0, -INF), (INF, INF), (-INF, NAN), (NAN, NAN), (-1, NAN),
            (-1e-45, NAN)],
}  # fmt: skip
TARGETS = ("native", "generic", "x86-avx512", "arm64-neon", "armv7-neon")


@pytest.mark.parametrize("name", SPECIALS)
@on_each(*TARGETS)
def test_within_two_ulps(way, name):
    rng = np.random.default_rng(0)
    patterns = rng.integers(0, 2**32, 8000, "uint32").view("float32")
    ranges = [(-104, -87), (-87, 87), (87, 88.72), (0.7, 1.5), (0, 1e-38)]
    x = np.concatenate([patterns, *(rng.uniform(*ends, 2001).astype("float32") for ends in ranges)])
    with np.errstate(all="ignore"):
        exact = getattr(np, name)(x.astype("float64"))
        got, rounded = getattr(kernels, name)(x, **way), exact.astype("float32")
    finite = np.isfinite(rounded)
    assert_same(got[~finite], rounded[~finite])
    assert (abs(got[finite] - exact[finite]) <= 2 * np.spacing(abs(rounded[finite]))).all()


@pytest.mark.parametrize("name", SPECIALS)
@on_each(*TARGETS)
def test_special_values_in_vectors_and_tails_leave_their_neighbours_alone(way, name):
    function, x = getattr(kernels, name), np.linspace(0.5, 9, 71, dtype="float32")
    ordinary = function(x, **way)
    for special, answer in SPECIALS[name]:
        places = np.isin(np.arange(71), [5, 70])
        got = function(np.where(places, special, x), **way)
        assert_same(got, np.where(places, answer, ordinary), str(special))


@pytest.mark.parametrize("shape", [(), (0,), (1,), (2, 0, 3), (3, 5, 7)])
def test_the_shape_is_kept(shape):
    assert_same(kernels.exp(np.zeros(shape, "float32")), np.ones(shape, "float32"))
