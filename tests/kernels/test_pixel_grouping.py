"""Both methods against plain Python loops."""

from collections import deque

import numpy as np
import pytest
from support import as_users_hold_it, assert_same

import intrinlab as il
from intrinlab import ascend, kernels


def scene(seed, shape, regions):
    """Regions that touch and have similar means, so that the order of growth matters."""
    rng, (height, width, _) = np.random.default_rng(seed), shape
    mask = rng.random((height, width)) < 0.8
    labels = rng.integers(regions, size=mask.shape) * (rng.random(mask.shape) < 0.15)
    embedding = rng.normal(0, 0.5 / shape[2] ** 0.5, shape).astype("float32")
    contour = (rng.random(mask.shape) < 0.6).astype("uint8")
    score = rng.random(mask.shape).astype("float32")
    return [score, mask, embedding, labels.astype("int32"), contour, regions, 0.6]


def mean_in_order(rows, dtype):
    return (np.cumsum(rows.astype(dtype), axis=0)[-1] / dtype(len(rows))).astype("float32")


def reference(method, score, mask, embedding, seeds, contour, regions, threshold):
    dtype, labels = np.float32 if method == "grow" else np.float64, seeds.copy()
    means = {x: mean_in_order(embedding[seeds == x], dtype) for x in np.unique(seeds) if x}

    def is_near(pixel, label):
        return np.square(embedding[pixel] - means[label], dtype="float64").sum() < threshold**2

    if method == "mean":
        for pixel in zip(*np.nonzero(mask & (seeds == 0)), strict=True):
            labels[pixel] = next((label for label in means if is_near(pixel, label)), 0)
    queue = deque(zip(*np.nonzero((seeds > 0) & (contour > 0) & (method == "grow")), strict=True))
    while queue:
        y, x = pixel = queue.popleft()
        for other in [(y, x - 1), (y, x + 1), (y - 1, x), (y + 1, x)]:
            inside = 0 <= other[0] < mask.shape[0] and 0 <= other[1] < mask.shape[1]
            if inside and mask[other] and not labels[other] and is_near(other, labels[pixel]):
                labels[other] = labels[pixel]
                queue.append(other)
    scores = [mean_in_order(score[labels == x], dtype) if x in means else 0 for x in range(regions)]
    return labels, np.array(scores, "float32")


@pytest.mark.parametrize("method", ["grow", "mean"])
@pytest.mark.parametrize(
    ("depth", "options"),
    [
        (4, {}),
        (19, {}),
        (1, {"engine": "interpreter"}),
        (3, {"target": "arm64-neon", "engine": "emulator"}),
    ],
)
def test_against_plain_loops(method, depth, options):
    changed = 0
    for seed, (height, width, regions) in enumerate(
        [(0, 3, 2), (1, 40, 1), (9, 1, 3), (13, 17, 40)]
    ):
        args = scene(seed, (height, width, depth), regions)
        groups, (labels, scores) = (
            kernels.pixel_group(*args, method=method, **options),
            reference(method, *args),
        )
        assert_same(groups.labels, labels)
        assert_same(groups.mean_scores, scores)
        assert groups.counts[1:].tolist() == [(labels == x).sum() for x in range(1, regions)]
        changed += (labels != args[3]).sum()
    assert changed > 20


def test_the_threshold_is_strict_and_only_growth_lets_nan_in():
    embedding = np.array([[[np.nan], [0], [0.5]]], "float32")
    args = [np.ones((1, 3)), np.ones((1, 3), bool), embedding, [[0, 1, 0]], [[0, 1, 0]], 2, 0.5]
    assert kernels.pixel_group(*args, method="grow").tolist() == [[0, 0], [1, 2, 0, 0, 1, 0]]
    assert kernels.pixel_group(*args, method="mean").labels.tolist() == [[0, 1, 0]]


def test_arrays_as_users_hold_them():
    args = scene(5, (6, 7, 4), 4)
    expected = reference("grow", *args)[0]
    for forms in zip(*(as_users_hold_it(array).values() for array in args[:5]), strict=True):
        assert_same(kernels.pixel_group(*forms, *args[5:], method="grow").labels, expected)


@pytest.mark.parametrize(
    ("position", "value", "message"),
    [
        (3, np.full((6, 7), 4), "kernel_label holds 4"),
        (3, np.full((6, 7), -1), "kernel_label holds -1"),
        (1, np.ones((7, 6), bool), "mask must have score's shape"),
        (2, np.ones((4, 6, 7)), "embedding must have shape"),
    ],
)
def test_refusals(position, value, message):
    args = scene(5, (6, 7, 4), 4)
    args[position] = value
    with pytest.raises(il.ArgumentValueError, match=message):
        kernels.pixel_group(*args, method="mean")


@pytest.mark.parametrize("cores", [1, 7])
def test_the_ascend_operator_is_the_mean_method(cores):
    args = scene(6, (13, 17, 4), 9)
    args[1] = args[0] > 0.5
    ours, emulated = (
        kernels.pixel_group(*args, method="mean"),
        ascend.pixel_group(*args, cores=cores),
    )
    assert_same(emulated.labels, ours.labels)
    assert_same(emulated.mean_scores, ours.mean_scores)
