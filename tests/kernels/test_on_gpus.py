"""On a GPU, each kernel gives what it gives on the CPU, where other tests hold it against NumPy."""

import re

import numpy as np
import pytest
from kernels.public_calls import results_of
from kernels.test_boxes import crowd, detections
from kernels.test_sorting import stable_order
from support import assert_same, edge_values, needs_cuda, needs_nvrtc, needs_opencl

import intrinlab as il
from intrinlab import kernels, tir
from intrinlab.kernels import logic
from intrinlab.kernels.detection import suppression as nms
from intrinlab.kernels.detection import valid_counts
from intrinlab.kernels.gpu import compaction, sorting, suppression, tile_sort
from intrinlab.kernels.sorting.records import Ranking, RecordFormat

PORTABLE = {"target": "cuda", "engine": "portable"}
INTERPRETER = {"target": "cuda", "engine": "interpreter"}
on_each_device = pytest.mark.parametrize(
    "device", [pytest.param("opencl", marks=needs_opencl), pytest.param("cuda", marks=needs_cuda)]
)


def check(function, arrays, *args, way, **options):
    """`way` is a device for the arrays to go to, or a target and an engine for host arrays."""
    expected = results_of(function(*arrays, *args, **options))
    if isinstance(way, str):
        moved = {k: il.to_device(v, way) for k, v in options.items() if k == "classes"}
        held = [il.to_device(x, way) for x in arrays]
        results = results_of(function(*held, *args, **options | moved))
        assert {x.target.kind for x in results} == {way}
        results = [x.numpy() for x in results]
    else:
        results = results_of(function(*arrays, *args, **options, **way))
    for got, wanted in zip(results, expected, strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        assert got.tobytes() == wanted.tobytes(), f"{got} is not {wanted}"


def scores(shape, dtype="float32"):
    """Ties, and every special value."""
    rng = np.random.default_rng(0)
    ordinary = rng.normal(0, 50, np.prod(shape) // 2).astype(dtype)
    return rng.choice(np.concatenate([ordinary, edge_values(dtype)]), shape)


def check_top(x, k, device, axis=-1, largest=True):
    values, indices = kernels.top_k(il.to_device(x, device), k, axis=axis, largest=largest)
    order = stable_order(x, axis, largest).take(range(k), axis)
    assert_same(indices.numpy(), order)
    assert_same(values.numpy(), np.take_along_axis(x, order, axis))


TILE = 2304


@on_each_device
def test_sorts(device):
    for n in [0, 300, TILE, TILE + 1, 5 * TILE, 20_001]:
        check_top(scores((2, n)), n, device)
    check_top(scores((2, 7000, 3)), TILE + 1, device, axis=1)
    check_top(scores((4000,), "int64"), 4000, device, largest=False)


@on_each_device
def test_selections(device):
    for n, k in [(TILE + 1, 1), (TILE + 1, TILE // 2), (40_001, 300)]:
        check_top(scores((2, n)), k, device)
    check_top(scores((2, 2500, 3)), 5, device, axis=1)
    # With the best scores all in the same few groups, more than a tile of them reach the bound.
    check_top(np.float32(np.arange(30_000) % TILE), 1000, device)


def chain(n):
    """Each box overlaps only its neighbours, so a chunk takes as many rounds as it can."""
    left = np.arange(n, dtype="float32")
    return np.stack([left, 0 * left, left + 4, 0 * left + 1], 1), -left


@on_each_device
def test_nms(device):
    for n, threshold in [(0, 0.5), (300, 0), (2100, 0.25), (300, 1)]:
        check(kernels.nms, crowd(n)[:2], threshold, way=device)
    check(kernels.nms, chain(1100), 0.5, way=device)
    for options in [{"score_threshold": 0.5}, {"max_output": 0}, {"max_output": 300}]:
        check(kernels.nms, crowd(2100)[:2], 0.25, **options, way=device)


def test_nms_with_classes():
    boxes, ranks, classes = crowd(2100)
    options = {"classes": classes.astype("float32"), "box_format": "center", "way": PORTABLE}
    for quota, most in [(1, None), (400, None), (400, 1000)]:
        check(kernels.nms, [boxes, ranks], 0.5, max_per_class=quota, max_output=most, **options)
    options["classes"][-1] = 0.5
    with pytest.raises(il.Error, match="classes must hold whole numbers"):
        kernels.nms(boxes, ranks, 0.5, **options.pop("way"), **options, max_per_class=1)


@on_each_device
def test_valid_counts(device):
    for shape in [(0, 5, 6), (2, 0, 6), (3, 256, 6), (2, 1000, 6), (1, 70_001, 6)]:
        check(kernels.get_valid_counts, [detections(shape)], 0.1, way=device)


@on_each_device
def test_exp_and_log_are_the_polynomials_of_a_cpu_that_fuses(device):
    cpu = il.Target("native")
    if not cpu.offers(cpu.architecture.fused_multiply_add):
        pytest.skip("this CPU rounds each product")
    x = np.append(scores((3000,)), np.float32([-100, 88.7, 1e-40]))
    for function in (kernels.exp, kernels.log):
        assert_same(function(il.to_device(x, device)).numpy(), function(x))


@on_each_device
def test_requantize(device):
    x = np.random.default_rng(0).choice([*edge_values("int32"), *range(-999, 999, 97)], (9, 13))
    per_channel = kernels.quantize_multiplier(np.linspace(0.01, 0.2, 13))
    check(kernels.requantize, [x.astype("int32")], *per_channel, dtype="uint8", way=device)
    check(kernels.requantize, [x.astype("int32")], 2**30 + 5, 3, rounding="tflite", way=device)


@on_each_device
def test_logic_broadcasts_and_takes_numbers(device):
    a = scores((5, 3, 7))
    check(logic.less, [a, a[:, :1, ::-1]], way=device)
    check(logic.less_scalar, [a], 0.1, way=device)
    halves, out = scores(a.shape, "float16"), il.to_device(np.empty(a.shape, bool), device)
    assert logic.greater(0.1, il.to_device(halves, device), out=out) is out
    assert_same(out.numpy(), halves < 0.1)


@on_each_device
def test_arrays_in_different_places_are_refused(device):
    boxes, ranks, _ = crowd(5)
    with pytest.raises(
        il.Error, match=f"boxes is on the {device} device, and scores is on the host"
    ):
        kernels.nms(il.to_device(boxes, device), ranks, 0.5)
    with pytest.raises(il.Error, match="b is on the host"):
        logic.less(il.to_device(ranks, device), ranks)
    with pytest.raises(il.Error, match="target is generic, but the arrays are on"):
        kernels.sort_scores(il.to_device(ranks, device), target="generic")


def test_no_thread_races_or_strays(monkeypatch):
    """The blocks are made small, so that the interpreter can afford several."""
    for module in (sorting, tile_sort):
        monkeypatch.setattr(module, "records_of_a_thread", lambda form: 1)
    sizes = {
        sorting: {"THREADS": 64, "_IN_FLIGHT": 1, "_COLUMNS": 32},
        compaction: {"THREADS": 64},
        suppression: {"THREADS": 32, "_LARGEST_CHUNK": 64},
    }
    for module, settings in sizes.items():
        for name, value in settings.items():
            monkeypatch.setattr(module, name, value)
    for module, name in [(sorting, "_build"), (valid_counts, "_build"), (nms, "build_suppression")]:
        monkeypatch.setattr(
            module, name, getattr(module, name).__wrapped__
        )  # to stay out of caches
    check(kernels.sort_scores, [scores((70,))], way=INTERPRETER)
    check(kernels.top_k, [scores((70,))], 2, way=INTERPRETER)
    boxes, ranks, classes = crowd(34)
    options = {"classes": classes, "box_format": "center", "max_per_class": 8}
    check(kernels.nms, [boxes, ranks], 0, **options, way=INTERPRETER)
    check(kernels.get_valid_counts, [detections((1, 70, 6))], 0.1, way=INTERPRETER)


def cuda_kernel(name):
    way = il.Target("cuda"), "interpreter"
    single, x = tir.as_dtype("float32"), np.ones(1, "float32")
    if name in ("sort_scores", "top_k"):
        ranking = Ranking(single, largest=True)
        form = RecordFormat.of(ranking, False, way[0])
        return sorting._build(ranking, form, sorting.THREADS, name == "top_k", *way)
    if name == "nms":
        inputs = suppression.Inputs(single, single, single, "corners", has_quota=True)
        return suppression.build_suppression(inputs, *way)
    function, *args = {
        "get_valid_counts": (kernels.get_valid_counts, np.ones((0, 1, 6), "float32")),
        "requantize": (kernels.requantize, np.int32([1]), 2**30, -3),
        "exp": (kernels.exp, x),
        "less": (logic.less, x, x),
    }[name]
    with il.record() as ran:
        function(*args, **INTERPRETER)
    return ran[0]


WIDE_LOAD = r"ld\.global(\.nc)?\.v4"


@needs_nvrtc
@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("sort_scores", "vote.sync.ballot"), ("top_k", "atom.global"), ("nms", WIDE_LOAD),
        ("get_valid_counts", "shfl.sync"), ("requantize", WIDE_LOAD), ("exp", WIDE_LOAD),
        ("less", r"st\.global\.[ub]32"),
    ],
)  # fmt: skip
def test_cuda_code_keeps_to_registers(name, wanted):
    from intrinlab.runtime.gpu.cuda import compile_source

    source = cuda_kernel(name).get_source()
    for generation in (75, 80, 90):
        compiled = compile_source(source, False, generation)
        assert re.search(wanted, compiled.ptx)
        assert set(re.findall(r"(\d+) bytes (?:stack frame|spill)", compiled.log)) == {"0"}
        assert ("atom." in compiled.ptx) == (name in ("top_k", "nms"))
