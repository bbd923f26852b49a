"""Large inputs: long rows go through buckets that depend on the data, and threads share work."""

import numpy as np
import pytest
from kernels.test_sorting import check, stable_order
from support import assert_same, edge_values

import intrinlab as il
from intrinlab import kernels, tir
from intrinlab.kernels.sorting import buckets, selection
from intrinlab.kernels.sorting.merge_sort import build_sorter
from intrinlab.kernels.sorting.records import Ranking

LONG = 2**17 + 37


@pytest.fixture(params=[1, 3])
def threads(request):
    before = il.get_num_threads()
    il.set_num_threads(request.param)
    yield
    il.set_num_threads(before)


def awkward_rows(dtype, n):
    rng, edges = np.random.default_rng(n), edge_values(dtype)
    anything = np.frombuffer(rng.bytes(n * edges.itemsize), dtype)
    crowded = (rng.random(n) * 4 + 100).astype(dtype)
    with_outliers = rng.permutation(np.concatenate([edges, crowded[len(edges) :]]))
    one_out_of_place = np.zeros(n, dtype)
    one_out_of_place[-2] = 1
    rows = [anything, rng.choice(edges, n), crowded, with_outliers, one_out_of_place]
    return np.stack([*rows, np.sort(crowded)])


@pytest.mark.parametrize(
    ("dtype", "largest"), [("float32", True), ("float16", False), ("int64", True), ("uint8", True)]
)
def test_awkward_distributions(threads, dtype, largest):
    with il.record() as ran:
        check(awkward_rows(dtype, LONG), largest=largest)
    assert [kernel.name for kernel in ran] == ["sort"]


@pytest.mark.parametrize("n", [LONG, 2**20 + 1])
def test_as_many_buckets_as_there_can_be(n):
    """Bins of one score alternate with full ones, so that no two can be joined."""
    full = max(2048, n // 512 + 1)
    scores = np.arange(1024, dtype="int32").repeat([1, full] * 512)[:n]
    check(np.random.default_rng(0).permutation(scores))


def test_threads_share_a_batch_of_rows(threads):
    check(np.resize(awkward_rows("float32", 9001), (13, 9001)), [7])


def sort_directly(kind, room, scores, k, is_long=False, target="native", engine="auto"):
    """In three parts, and with rows too short for `sort_scores` to choose that."""
    ranking = Ranking(tir.as_dtype(scores.dtype), largest=True)
    uncached = build_sorter.__wrapped__  # since a test may change the sizes of buckets
    kernel, form = uncached(kind, ranking, is_long, il.Target(target), engine)
    values, indices = (np.empty((len(scores), k), dtype) for dtype in (scores.dtype, "int64"))
    kernel(scores, values, indices, np.empty((form.fields, room), form.dtype), 3)
    assert_same(indices, stable_order(scores)[:, :k])
    assert_same(values, np.take_along_axis(scores, indices, 1))


@pytest.mark.parametrize(
    "way",
    [
        {"is_long": True},
        {"target": "x86-avx512"},
        {"target": "llvm -mcpu=znver4"},
        {"target": "arm64-neon", "engine": "emulator"},
    ],
    ids=["wide records", "avx512", "integer records", "neon"],
)
def test_buckets_of_other_records_and_targets(way):
    scores = awkward_rows("float32", n := 7001)
    sort_directly(buckets.BucketSorter, buckets.room_for_buckets(n), scores, n, **way)


def test_the_interpreter_finds_no_race_and_no_stray_access(monkeypatch):
    monkeypatch.setattr(buckets, "_LEAST_BUCKET", 8)
    monkeypatch.setattr(buckets, "_BUCKETS_PER_TASK", 2)
    scores, way = awkward_rows("float32", n := 101)[[0, 3, 5]], {"engine": "interpreter"}
    sort_directly(buckets.BucketSorter, buckets.room_for_buckets(n), scores, n, **way)
    sort_directly(selection.Selector, 3 * selection.room_to_select(n, 4), scores, 4, **way)


def test_threads_share_valid_counts_and_exp(threads):
    data = np.random.default_rng(0).random((7, 3001, 6), "float32")
    count, boxes, indices = kernels.get_valid_counts(data, 0.5)
    for image, found, rows, places in zip(data, count, boxes, indices, strict=True):
        valid = np.flatnonzero(image[:, 1] > 0.5)
        assert_same(rows[:found], image[valid])
        assert places.tolist() == valid.tolist() + [-1] * (len(image) - found)
        assert (rows[found:] == -1).all()
    np.testing.assert_array_max_ulp(kernels.exp(data), np.float32(np.exp(np.float64(data))), 2)
