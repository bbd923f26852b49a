"""The sorts give NumPy's stable order, whatever the ties, the special values and the length."""

import numpy as np
import pytest
from support import FLOATS, INTEGERS, as_users_hold_it, assert_same, edge_values, elementwise

import intrinlab as il
from intrinlab import kernels, tir
from intrinlab.kernels.sorting.records import Ranking


def stable_order(scores, axis=-1, largest=True):
    if largest:
        scores = ~scores if scores.dtype.kind in "iu" else -scores
    return np.argsort(scores, axis, kind="stable")


def check(scores, ks=(), axis=-1, largest=True, **way):
    order = stable_order(scores, axis, largest)
    options = {"axis": axis, "largest": largest, **way}
    results = [kernels.sort_scores(scores, **options)]
    results += [kernels.top_k(scores, k, **options) for k in ks if k <= scores.shape[axis]]
    for (values, indices), k in zip(results, [scores.shape[axis], *ks], strict=False):
        assert_same(indices, order.take(range(k), axis))
        assert_same(values, np.take_along_axis(scores, indices, axis))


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


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("dtype", [*INTEGERS, *FLOATS, "bfloat16"])
def test_keys_keep_the_order_and_give_the_scores_back(dtype, largest):
    ranking, scores = Ranking(tir.as_dtype(dtype), largest), edge_values(dtype)

    def there_and_back(score):
        key = ranking.key_of(score)
        return key, tir.select(ranking.is_shared(key), score, ranking.score_of(key))

    keys, again = elementwise(there_and_back, scores, engine="interpreter")
    assert_same(np.argsort(keys, kind="stable"), stable_order(scores, largest=largest))
    assert_same(again, scores)


@pytest.mark.parametrize(("dtype", "largest"), [("uint8", False), ("int32", True), ("int64", True)])
def test_integers_at_their_limits(dtype, largest):
    """The worst of them has the key that pads the records."""
    rng = np.random.default_rng(5)
    check(rng.choice(edge_values(dtype), (2, 4500)), (1, 600), largest=largest)
    for value in tir.as_dtype(dtype).limits:
        check(np.full(4500, value, dtype), [5], largest=largest)


def test_a_list_of_integers_is_ranked_exactly():
    assert kernels.top_k([2**53, 2**53 + 1], 1)[1].tolist() == [1]


def test_any_axis():
    scores = np.random.default_rng(6).integers(9, size=(3, 40, 4)).astype("float32")
    for axis in range(-3, 3):
        check(scores, [0, 2], axis)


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
    ("scores", "options", "message"),
    [
        (np.ones(3, bool), {"k": 1}, "scores must hold floats or integers"),
        (np.float32(1), {"k": 1}, "scores must have an axis"),
        (np.ones(3), {"k": 4}, "k must be between 0 and 3"),
        (np.ones((2, 3)), {"k": 3, "axis": 0}, "k must be between 0 and 2"),
        (np.ones(3), {"k": 1.0}, "k must be an integer"),
        (np.ones(3), {"k": 1, "axis": 1}, "axis must be between -1 and 0"),
        (np.ones(3), {"k": 1, "largest": "no"}, "largest must be True or False"),
    ],
)
def test_refusals(scores, options, message):
    with pytest.raises(il.Error, match=message):
        kernels.top_k(scores, **options)
