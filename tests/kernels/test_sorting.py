"""The sorts give NumPy's stable order, whatever the ties, the special values and the length."""

import numpy as np
import pytest
from support import as_users_hold_it, assert_same, edge_values

import intrinlab as il
from intrinlab import kernels


def check(scores, ks=(), **options):
    order = np.argsort(-scores, kind="stable")
    results = [kernels.sort_scores(scores, **options)]
    results += [kernels.top_k(scores, k, **options) for k in ks if k <= scores.shape[-1]]
    for (values, indices), k in zip(results, [None, *ks], strict=False):
        assert_same(indices, order[..., :k])
        assert_same(values, np.take_along_axis(scores, order[..., :k], -1))


@pytest.mark.parametrize(
    ("dtype", "target", "engine"),
    [
        ("float32", "native", "auto"), ("float64", "native", "auto"), ("float16", "native", "auto"),
        ("float32", "generic", "auto"), ("float32", "x86-avx512", "auto"),
        ("float32", "llvm -mcpu=znver4", "auto"),
        ("float32", "arm64-neon", "emulator"), ("float64", "armv7-neon", "emulator"),
    ],
)  # fmt: skip
def test_ties_and_special_values_at_ragged_lengths(dtype, target, engine):
    rng = np.random.default_rng(0)
    for n in [0, 1, 2, 31, 32, 33, 127, 129, 385, 2016, 2049, 7001]:
        pool = np.concatenate([rng.normal(size=n // 2).astype(dtype), edge_values(dtype)])
        check(rng.choice([*pool, *-pool], (2, n)), (0, 1, 20, 600), target=target, engine=engine)


def test_the_interpreter_finds_no_stray_access():
    check(
        np.random.default_rng(1).normal(size=(2, 99)).astype("float32"), [3], engine="interpreter"
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_ordered_and_constant_scores(dtype):
    rising = np.arange(20_000, dtype=dtype)
    for scores in (rising, -rising, rising // 3000, 0 * rising, np.full_like(rising, np.nan)):
        check(scores, (1, 300, 19_999))


def test_float64_scores_that_float32_cannot_tell_apart():
    check(1 + np.random.default_rng(2).permutation(500) * 2.0**-50, [5])


def test_batches_of_any_rank():
    for shape in [(0, 5), (2, 0, 3), (2, 3, 40)]:
        check(np.random.default_rng(3).normal(size=shape).astype("float32"), [2])


def test_arrays_as_users_hold_them():
    scores = np.random.default_rng(4).normal(size=(3, 50)).astype("float32")
    for name, held in as_users_hold_it(scores).items():
        assert_same(kernels.top_k(held, 4)[1], np.argsort(-scores)[:, :4], name)
    assert kernels.sort_scores([1, 3, 2])[1].tolist() == [1, 2, 0]


@pytest.mark.parametrize(
    ("scores", "k", "message"),
    [
        (np.arange(3), 1, "scores must have dtype float16"),
        (np.float32(1), 1, "scores must have an axis"),
        (np.ones(3), 4, "k must be between 0 and 3"),
        (np.ones(3), 1.0, "k must be an integer"),
    ],
)
def test_refusals(scores, k, message):
    with pytest.raises(il.Error, match=message):
        kernels.top_k(scores, k)
