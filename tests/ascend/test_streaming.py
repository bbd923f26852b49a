import numpy as np
import pytest
from support import as_users_hold_it, edge_values

import intrinlab as il
from intrinlab import ascend

LAYOUTS = [(2201, "float32"), (2201, "float16"), (2002, "float32"), (2002, "float16")]


def cramped(arch=2201, free=3000):
    """With little room, a few thousand scores need several rounds of suspended merges."""
    core = ascend.Core(arch)
    core.duplicate(core.alloc("uint8", core.free_bytes - free), 0x55)
    return core


def assert_best(result, scores, k=None):
    order = np.argsort(-scores, kind="stable")[..., :k]
    np.testing.assert_array_equal(result[1], order.astype(np.int64), strict=True)
    assert result[0].dtype == scores.dtype
    assert result[0].tobytes() == np.take_along_axis(scores, order, -1).tobytes()


@pytest.mark.parametrize(("arch", "dtype"), [*LAYOUTS, (1001, "float16"), (3003, "float32")])
@pytest.mark.parametrize("count", [0, 1, 15, 32, 33, 97, 385, 1601])
def test_ties_infinities_and_nans_at_ragged_lengths(rng, arch, dtype, count):
    scores = rng.choice(np.concatenate([edge_values(dtype), -edge_values(dtype)]), count)
    core = cramped(arch)
    before = core.free_bytes
    assert_best(ascend.sort(scores, core), scores)
    assert core.free_bytes == before


@pytest.mark.parametrize("value", [-np.inf, np.nan, 0.0])
def test_padding_never_displaces_a_score(value):
    scores = np.full(301, value, "float32")
    assert_best(ascend.sort(scores, cramped()), scores)


@pytest.mark.parametrize("step", [1, -1])
def test_sorted_input_drains_one_window_at_a_time(step):
    scores, core = np.arange(900, dtype="float32")[::step], cramped()
    assert_best(ascend.sort(scores, core), scores)
    assert any(step.settings["suspend"] for step in core.trace.only("mrg_sort"))


@pytest.mark.parametrize(("arch", "dtype"), [*LAYOUTS, (5102, "float32")])
def test_more_scores_than_the_whole_buffer_or_16_bits_can_index(rng, arch, dtype):
    scores = rng.normal(size=70_001).astype(dtype)
    assert_best(ascend.sort(scores, ascend.Core(arch)), scores)


@pytest.mark.parametrize("arch", [2002, 2201])
@pytest.mark.parametrize("k", [0, 1, 5, 33, 300, 700])
def test_top_k(rng, arch, k):
    scores = rng.integers(0, 50, 700).astype("float32")
    assert_best(ascend.top_k(scores, k, cramped(arch)), scores, k)


def test_top_k_merges_less_than_a_sort(rng):
    scores, work = rng.normal(size=20_000).astype("float32"), []
    for k in (10, len(scores)):
        core = ascend.Core()
        ascend.top_k(scores, k, core)
        work.append(sum(core.trace.only("mrg_sort")[-1].counts))
    assert work[0] <= 40 < work[1]


@pytest.mark.parametrize("arch", [2002, 2201])
def test_any_amount_of_room_works_or_is_refused(rng, arch):
    scores, outcomes = rng.normal(size=150).astype("float32"), []
    for free in range(800, 1600, 64):
        try:
            assert_best(ascend.sort(scores, cramped(arch, free)), scores)
            outcomes.append(True)
        except il.ArgumentValueError as error:
            assert str(error).startswith("core must have")
            outcomes.append(False)
    assert outcomes == sorted(outcomes) and outcomes[0] != outcomes[-1]


def test_batches_as_users_hold_them(rng):
    scores = rng.normal(size=(2, 45)).astype("float32")
    for held in as_users_hold_it(scores).values():
        assert_best(ascend.sort(held), scores)
        assert np.array_equal(held, scores)
    assert ascend.top_k(np.zeros((0, 9), "float16"), 4)[1].shape == (0, 4)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ascend.sort(np.zeros(3)), "scores must have dtype float16 or float32"),
        (lambda: ascend.sort(np.float32(1)), "scores must have a last axis"),
        (lambda: ascend.sort([1], ascend.Core(1001)), "dtype float16 on arch 1001"),
        (lambda: ascend.sort([1], ascend.Core(3102)), "no sort or merge"),
        (lambda: ascend.sort([1], 2201), "core must be an ascend.Core"),
        (lambda: ascend.top_k([1], 2), "k must be between 0 and 1"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(il.Error, match=words):
        call()
