import numpy as np
import pytest
from support import as_users_hold_it

import intrinlab as il
from intrinlab import ascend


def scene(rng, height=11, width=13, channels=4, regions=5):
    """Close centres, so that several labels qualify. The first is at the origin; one is unused."""
    truth = rng.integers(1, max(regions - 1, 2), (height, width))
    centres = rng.normal(size=(regions + 1, channels)) * 0.8 / channels**0.5
    centres[1] = 0
    embedding = centres[truth] + rng.normal(size=(height, width, channels)) * 0.7 / channels**0.5
    labels = truth * (rng.random(truth.shape) < 0.3) * (regions > 1)
    return {
        "score": rng.random(truth.shape, np.float32),
        "mask": rng.random(truth.shape) < 0.8,
        "embedding": embedding.astype(np.float32),
        "kernel_label": labels.astype(np.int32),
        "kernel_contour": np.zeros(truth.shape, np.uint8),
        "kernel_region_num": regions,
        "distance_threshold": 0.8,
    }


def by_definition(inputs):
    """mmcv's lists, one pixel at a time."""
    given, embedding = inputs["kernel_label"], inputs["embedding"].astype(float)
    means = {label: embedding[given == label].mean(0) for label in np.unique(given[given > 0])}
    labels, limit = given.copy(), inputs["distance_threshold"] ** 2
    lists = [[0.0, 0.0] for _ in range(inputs["kernel_region_num"])]
    for (y, x), label in np.ndenumerate(given):
        if not label and inputs["mask"][y, x]:
            near = [n for n, mean in means.items() if sum((embedding[y, x] - mean) ** 2) < limit]
            label = labels[y, x] = min(near, default=0)
        if label:
            lists[label][0] += float(inputs["score"][y, x])
            lists[label][1] += 1
            lists[label] += [x, y]
    for entry in lists:
        entry[0] = float(np.float32(entry[0] / max(entry[1], 1)))
    return labels, lists


def assert_defined(inputs, **options):
    groups, (labels, lists) = ascend.pixel_group(**inputs, **options), by_definition(inputs)
    np.testing.assert_array_equal(groups.labels, labels, strict=True)
    assert groups.tolist() == lists
    assert groups.counts.tolist() == [entry[1] for entry in lists]
    return groups


@pytest.mark.parametrize(
    ("cores", "tile"), [(1, None), (1, 1), (1, 65), (2, 71), (7, 5), (48, None), (200, 10**6)]
)
def test_the_answer_is_the_same_for_any_cores_and_tile(rng, cores, tile):
    inputs = scene(rng)
    groups = assert_defined(inputs, cores=cores, tile=tile)
    assert 20 < (groups.labels != inputs["kernel_label"]).sum() < 100


@pytest.mark.parametrize(
    ("height", "width", "channels", "regions"),
    [(0, 4, 2, 3), (1, 1, 1, 2), (5, 3, 9, 1), (9, 7, 1, 30), (23, 19, 41, 4), (50, 41, 8, 3)],
)
def test_ragged_shapes_and_tiles_that_fill_the_buffer(rng, height, width, channels, regions):
    assert_defined(scene(rng, height, width, channels, regions), cores=1)


def test_a_nan_stays_with_its_own_label(rng):
    inputs = scene(rng)
    inputs["embedding"][inputs["kernel_label"] == 1] = np.nan
    inputs["embedding"][0, 0] = np.inf
    inputs["kernel_label"][0, 0] = 0
    assert_defined(inputs, cores=3)


def test_the_threshold_is_strict():
    ones, embedding = [[1, 1, 1]], [[[4], [4.5], [4.4375]]]
    groups = ascend.pixel_group(ones, ones, embedding, [[1, 0, 0]], ones, 2, 0.5)
    assert groups.tolist() == [[0, 0], [1, 2, 0, 0, 2, 0]]


def test_sums_do_not_lose_small_terms_to_the_tiling():
    embedding = np.array([2**25, 1, 1, 1, 1, -(2**25), 2 / 3], np.float32).reshape(1, 7, 1)
    ones = np.ones((1, 7))
    for cores in (1, 2, 7):
        groups = ascend.pixel_group(ones, ones, embedding, [[1] * 6 + [0]], ones, 2, 0.01, cores)
        assert groups.labels.all()


def test_inputs_as_users_hold_them(rng):
    inputs = scene(rng, 4, 5)
    expected = by_definition(inputs)[1]
    held = {name: as_users_hold_it(x) for name, x in inputs.items() if np.ndim(x)}
    for form in held["score"]:
        forms = {name: each[form] for name, each in held.items()}
        assert ascend.pixel_group(**inputs | forms, cores=2).tolist() == expected, form
    wider = {"embedding": "float64", "mask": "uint8", "kernel_label": "int64"}
    converted = {name: inputs[name].astype(dtype) for name, dtype in wider.items()}
    assert ascend.pixel_group(**inputs | converted).tolist() == expected


def one_pass(core, worker):
    for tile in worker.tiles:
        worker.add_to_means(tile)
        yield core.sync_all()
        worker.assign(tile)
        yield core.sync_all()


def test_one_pass_depends_on_the_core_count_and_can_strand_a_core(rng):
    inputs = scene(rng, 12, 16)
    right = by_definition(inputs)[0]
    wrong = [
        (ascend.pixel_group(**inputs, cores=cores, tile=16, kernel=one_pass).labels != right).sum()
        for cores in (1, 12)
    ]
    assert wrong[0] > wrong[1] == 0
    with pytest.raises(il.KernelError, match="unequal barriers"):
        ascend.pixel_group(**inputs, cores=11, tile=17, kernel=one_pass)


def test_tiling():
    assert ascend.tile_pixels(11, 3, 3) == [
        (range(3), range(3, 4)), (range(4, 7), range(7, 8)), (range(8, 11),),
    ]  # fmt: skip
    assert ascend.tile_pixels(2, 48, 224) == [(range(1),), (range(1, 2),)]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"kernel_region_num": 2}, "kernel_label holds 3"),
        ({"kernel_label": np.full((50, 40), -1)}, "kernel_label holds -1"),
        ({"kernel_label": np.full((50, 40), 2**32)}, "kernel_label holds 4294967296"),
        ({"kernel_label": np.zeros((50, 40))}, "kernel_label must hold integers"),
        ({"kernel_region_num": 0}, "kernel_region_num must be between 1"),
        ({"mask": np.ones((40, 50), bool)}, "mask must have score's shape"),
        ({"mask": np.full((50, 40), 0.3)}, "mask must hold flags"),
        ({"kernel_contour": [0]}, "kernel_contour must have score's shape"),
        ({"score": np.zeros(2000)}, "score must have shape"),
        ({"embedding": np.zeros((4, 50, 40))}, "channels last"),
        ({"embedding": np.broadcast_to(np.float32(0), (50, 40, 6000))}, "too many"),
        ({"distance_threshold": np.nan}, "distance_threshold must be one number"),
        ({"cores": 0}, "cores must be between 1"),
        ({"tile": 0}, "tile must be between 1"),
        ({"cores": 1, "tile": 2000}, "tile must be at most"),
        ({"kernel": lambda core, worker: None}, "assign each tile once"),
        ({"kernel": lambda core, worker: worker.assign(range(9))}, "one of this worker's tiles"),
    ],
)
def test_refusals(rng, change, words):
    with pytest.raises(il.Error, match=words):
        ascend.pixel_group(**scene(rng, 50, 40) | change)
