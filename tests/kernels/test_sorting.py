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


def test_a_list_is_float64_unless_that_would_round_it():
    for scores in ([1, 3, 2], (True, False), [[2**60, -(2**63)]], [np.int8([4, 5])]):
        expected = -np.sort(-np.float64(scores))
        assert_same(kernels.sort_scores(scores)[0], expected)
        assert_same(kernels.top_k(scores, 1)[0], expected[..., :1])
    assert_same(kernels.top_k([0, 2**63 - 1], 1)[0], np.int64([2**63 - 1]))
    assert kernels.nms([[0, 0, 1, 1]] * 2, [False, True], 0.5).tolist() == [1]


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


@pytest.mark.parametrize("way", [{}, {"target": "x86-avx512"}, {"engine": "interpreter"}], ids=str)
def test_ordered_rows_keep_their_ties_zeros_and_nans_in_order(way):
    rng, edges = np.random.default_rng(7), edge_values("float32")
    for n in [33, 97] if "engine" in way else [32, 33, 34, 64, 65, 66, 1000]:
        for distinct in (1, n // 9, n, 30 * n):
            pool = np.concatenate([np.float32(rng.normal(size=distinct)), edges, -edges])
            scores = rng.choice(pool, n)
            best_first = scores[stable_order(scores)]
            check(np.stack([best_first, best_first[::-1]]), **way)


def test_rows_with_one_score_out_of_order():
    rising = np.arange(100, dtype="float32")
    for spoilt in (rising + 200 * np.eye(100), rising - 200 * np.eye(100), np.eye(100)):
        check(np.float32([spoilt, -spoilt]), [3])


def test_top_k_whatever_the_last_scores_hold():
    """They set the first threshold."""
    rising = np.arange(9000, dtype="float32")
    for last in (np.nan, np.inf, -np.inf, 8990, 8000):
        for count in (1, 5, 300):
            check(np.append(rising, np.full(count, last, "float32")), [1, 5, 300])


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
