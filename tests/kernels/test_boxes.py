"""`get_valid_counts` and `nms`, against plain NumPy."""

import numpy as np
import pytest
from support import as_users_hold_it, assert_same

import intrinlab as il
from intrinlab import kernels


def detections(shape, dtype="float32"):
    rng = np.random.default_rng(shape[1])
    return rng.choice([-1, -0.0, 0.1, 0.5, 0.9, 3, np.nan], shape).astype(dtype)


def check_counts(data, threshold=0, id_index=0, score_index=1, **options):
    valid = data[..., score_index] > data.dtype.type(threshold)
    valid &= (data[..., id_index] >= 0) | (id_index < 0)
    boxes, indices = np.full_like(data, -1), np.full(valid.shape, -1, "int32")
    for b, rows in enumerate(map(np.flatnonzero, valid)):
        boxes[b, : len(rows)], indices[b, : len(rows)] = data[b, rows], rows
    got = kernels.get_valid_counts(data, threshold, id_index, score_index, **options)
    for each, expected in zip(got, (valid.sum(1, "int32"), boxes, indices), strict=True):
        assert_same(each, expected)


@pytest.mark.parametrize(
    ("dtype", "fields", "options"),
    [
        ("float32", 6, {}), ("float16", 85, {}), ("float64", 2, {}),
        ("float32", 5, {"target": "arm64-neon", "engine": "emulator"}),
        ("float32", 3, {"engine": "interpreter"}),
    ],
)  # fmt: skip
def test_fused_counts(dtype, fields, options):
    for batch, n in [(0, 5), (2, 0), (3, 1), (2, 1030)]:
        data = detections((batch, n, fields), dtype)
        check_counts(data, 0.1, **options)
        check_counts(data, 5, -1, fields - 1, **options)


def test_a_cpu_runs_the_launches_of_a_gpu():
    for batch, n in [(1, 0), (2, 300)]:
        check_counts(detections((batch, n, 3), "float16"), 0.1, method="scan")


def greedy(boxes, scores, threshold, classes=None):
    boxes = boxes.astype("float64" if boxes.dtype == "float64" else "float32")
    low, high = np.minimum(boxes[:, :2], boxes[:, 2:]), np.maximum(boxes[:, :2], boxes[:, 2:])
    area, kept = (high - low).prod(1), []
    for i in np.argsort(-scores, kind="stable")[: (scores == scores).sum()]:
        shared = (np.minimum(high[kept], high[i]) - np.maximum(low[kept], low[i])).clip(0).prod(1)
        with np.errstate(invalid="ignore"):
            loses = shared / (area[kept] + area[i] - shared) > threshold
        if not (loses & (classes is None or classes[kept] == classes[i])).any():
            kept.append(i)
    return np.array(kept, "int64")


def crowd(n, dtype="float32"):
    """Whole-number corners, in either order, make ties of scores and of IoUs common."""
    rng = np.random.default_rng(n)
    corner = rng.integers(-20, 20, (n, 2))
    boxes = np.hstack([corner, corner + rng.integers(-6, 7, (n, 2))]).astype(dtype)
    return (
        boxes,
        rng.choice([*np.arange(-2, 9) / 8, np.nan], n).astype(dtype),
        rng.integers(3, size=n),
    )


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("float32", {}),
        ("float16", {}),
        ("float64", {}),
        ("float32", {"target": "arm64-neon", "engine": "emulator"}),
    ],
)
def test_nms_with_one_kernel_for_any_count(dtype, options):
    with il.record() as ran:
        for n, threshold in [(0, 0.5), (1, 0.5), (33, 0), (500, 0.25), (500, 0.1), (90, 1)]:
            boxes, scores, _ = crowd(n, dtype)
            assert_same(
                kernels.nms(boxes, scores, threshold, **options), greedy(boxes, scores, threshold)
            )
    assert [kernel.name for kernel in ran].count("nms") == 1


def test_nms_options():
    boxes, scores, classes = crowd(400)
    expected = greedy(boxes, scores, 0.2, classes)
    for labels in (classes, classes - 2**40, classes.astype("float32")):
        assert_same(kernels.nms(boxes, scores, 0.2, classes=labels), expected)
    above = kernels.nms(boxes, scores, 0.2, classes=classes, score_threshold=0.5)
    assert_same(above, expected[scores[expected] > 0.5])
    for most in (0, 32, 10**9):
        assert_same(
            kernels.nms(boxes, scores, 0.2, classes=classes, max_output=most), expected[:most]
        )
    centred = np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, abs(boxes[:, :2] - boxes[:, 2:])])
    assert_same(kernels.nms(centred, scores, 0.2, box_format="center"), greedy(boxes, scores, 0.2))
    few = boxes[:50], scores[:50], 0.1
    assert_same(kernels.nms(*few, engine="interpreter"), greedy(*few))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_boxes_that_crowd_around_objects_of_any_size(dtype):
    """Most of them lose to the last winner of their cell, unless it is of another class."""
    rng = np.random.default_rng(0)
    objects = rng.uniform(-4, 4, (30, 4)) * 2.0 ** rng.integers(-40, 40, (30, 1))
    boxes = (rng.choice(objects, 603) * rng.normal(1, 0.05, (603, 4))).astype(dtype)
    scores, classes = rng.random(603).astype(dtype), rng.integers(3, size=603) << 32
    assert_same(kernels.nms(boxes, scores, 0.5), greedy(boxes, scores, 0.5))
    for most in (1, 50, None):
        got = kernels.nms(boxes, scores, 0.5, classes=classes, max_output=most)
        assert_same(got, greedy(boxes, scores, 0.5, classes)[:most])


def test_boxes_that_are_not_finite_have_a_cell_too():
    boxes, scores, _ = crowd(90)
    boxes[::3] = np.float32([np.nan, np.inf, -np.inf, 3e38, 1e-45]).repeat(6)[:, None]
    for engine in ("auto", "interpreter"):
        with np.errstate(all="ignore"):
            assert_same(kernels.nms(boxes, scores, 0.1, engine=engine), greedy(boxes, scores, 0.1))


def first_of_each_class(kept, classes, quota):
    places = [np.count_nonzero(classes[kept[:i]] == classes[x]) for i, x in enumerate(kept)]
    return kept[np.less(places, quota)]


def test_a_limit_for_each_class():
    boxes, scores, classes = crowd(400)
    kept = greedy(boxes, scores, 0.2, classes)
    for quota, most in [(0, None), (1, None), (40, None), (40, 100), (2**63, None)]:
        got = kernels.nms(boxes, scores, 0.2, classes=classes, max_per_class=quota, max_output=most)
        assert_same(got, first_of_each_class(kept, classes, quota)[:most])
    assert_same(kernels.nms(boxes, scores, 0.2, max_per_class=7), greedy(boxes, scores, 0.2)[:7])


@pytest.mark.parametrize(
    ("boxes", "scores", "options", "kept"),
    [
        ([[0, 0, 9, 9], [-10, -10, -1, -1]], [2, 1], {"classes": [0, 1]}, [0, 1]),
        ([[0, 0, 4, 4], [0, 0, -4, -4]], [2, 1], {"box_format": "center"}, [0, 1]),
        ([], [], {}, []),
    ],
    ids=["classes", "negative size", "none"],
)
def test_corner_cases(boxes, scores, options, kept):
    assert kernels.nms(boxes, scores, 0.5, **options).tolist() == kept


def test_arrays_as_users_hold_them():
    (boxes, scores, classes), data = crowd(60), detections((2, 9, 6))
    forms = (as_users_hold_it(x).values() for x in (boxes, scores, classes, data))
    for b, s, c, d in zip(*forms, strict=True):
        assert_same(kernels.nms(b, s, 0.25, classes=c), greedy(boxes, scores, 0.25, classes))
        assert_same(kernels.get_valid_counts(d)[2], kernels.get_valid_counts(data)[2])


BOX, ROWS = [[0, 0, 1, 1]], np.ones((1, 2, 6))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kernels.nms([[0, 0, 1]], [1], 0.5), r"boxes must have shape \(n, 4\)"),
        (lambda: kernels.nms(BOX, [1, 2], 0.5), r"scores must have shape \(1,\)"),
        (lambda: kernels.nms(BOX, [1], 50), "iou_threshold must be between 0 and 1"),
        (lambda: kernels.nms(BOX, [1], 0.5, classes=[0.5]), "classes must hold whole numbers"),
        (lambda: kernels.nms(BOX, [1], 0.5, max_output=-1), "max_output must be between"),
        (lambda: kernels.nms(BOX, [1], 0.5, box_format="xywh"), "box_format must be one of"),
        (lambda: kernels.get_valid_counts(ROWS[0]), "data must have shape"),
        (lambda: kernels.get_valid_counts(ROWS.astype(int)), "data must have dtype"),
        (lambda: kernels.get_valid_counts(ROWS, score_index=6), "score_index must be between"),
        (lambda: kernels.get_valid_counts(ROWS, method="fused", target="cuda"), "method must be"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(il.Error, match=message):
        call()
