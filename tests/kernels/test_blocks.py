"""The block formats, against the `gguf` package."""

import copy
import mmap
import pickle

import gguf
import ml_dtypes
import numpy as np
import pytest
from support import assert_same

import intrinlab as il
from intrinlab import kernels

FORMATS = {"Q4_0": 18, "Q8_0": 34}
each_format = pytest.mark.parametrize("format", FORMATS)
# The format, the target, its engine, and the instruction that must do the multiplying.
# Each compiles for half a second, so targets that share their code take one format each.
PRODUCTS = [
    ("Q4_0", "native", "auto", None),
    ("Q8_0", "native", "auto", None),
    ("Q8_0", "generic", "auto", None),
    ("Q8_0", "x86-avxvnni", "auto", "vpdpbusd"),
    ("Q4_0", "x86-avx512", "auto", "vpmaddubsw"),
    ("Q8_0", "x86-avx2", "auto", "vpmaddubsw"),
    ("Q4_0", "arm64-dot", "emulator", "sdot"),
    ("Q8_0", "arm64-dot", "emulator", "sdot"),
    ("Q4_0", "arm64-neon", "emulator", "smlal"),
    ("Q8_0", "armv7-neon", "emulator", "vmlal.s8"),
    ("Q4_0", "generic", "interpreter", None),
]


def by_gguf(w, format):
    with np.errstate(all="ignore"):
        return gguf.quantize(w, gguf.GGMLQuantizationType[format])


def values_of(data, format):
    with np.errstate(all="ignore"):
        return gguf.dequantize(data, gguf.GGMLQuantizationType[format]).astype(np.float64)


def assert_is_product(got, x, data, format):
    a, w = values_of(by_gguf(x, "Q8_0"), "Q8_0"), values_of(data, format)
    assert (got.dtype, got.shape) == (np.float32, (*x.shape[:-1], len(w)))
    rounding = (x.shape[-1] // 32 + 1) * 2.0**-24 * (abs(a) @ abs(w).T)
    assert (abs(got - a @ w.T) <= rounding).all()


def noise(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, "float32")


def random_packed(n, k, format):
    data = by_gguf(noise(n, k), format)
    return data, kernels.pack_blocks(data, format)


def hard_blocks():
    """Finite values whose scale has a finite inverse, so that NumPy's casts are defined."""
    halves = np.arange(-127, 129).reshape(8, 32) - 0.5
    halves[:, 0] = 127
    sixteenths = np.arange(-16, 16) / 2
    neighbours = [np.nextafter(np.float32(halves), to, dtype="float32") for to in (-999, 0, 999)]
    for each in neighbours:
        each[:, 0] = 127
    ties = np.zeros((6, 32))
    ties[0, [3, 20]] = ties[1, [20, 3]] = ties[2, [31, 30]] = ties[3, [0, 16]] = 5, -5
    ties[4, 0] = -0.0
    sizes = [2.0**power for power in (-120, -40, -24, -21, -18, -14, -10, 0, 17, 19, 23, 60, 125)]
    scaled = [noise(3, 32) * size for size in sizes]
    extreme = np.full(32, np.finfo("float32").max), np.full(32, 2.0**-149)
    return np.vstack([halves, *neighbours, sixteenths, -sixteenths, ties, *scaled, *extreme])


@each_format
@pytest.mark.parametrize(
    ("target", "engine"),
    [("native", "auto"), ("generic", "auto"), ("native", "interpreter"), ("arm64-dot", "emulator")],
)
def test_bytes_are_ggufs(format, target, engine):
    w = hard_blocks().astype("float32")
    assert_same(
        kernels.quantize_blocks(w, format, target=target, engine=engine), by_gguf(w, format)
    )

    # Here gguf casts NaN and infinity to bytes, which NumPy leaves to the CPU. x86 makes them 0.
    w = np.vstack([noise(7, 32), noise(2, 32) * 1e-39, noise(1, 32) * 1e-42])
    w[0, 5], w[1, 31], w[2, 0], w[3, 17] = np.nan, -np.nan, np.inf, -np.inf
    w[4, 2:4], w[5, 2:4], w[6, 2:4] = (np.inf, np.nan), (-np.inf, np.inf), (-np.nan, np.nan)
    got, expected = (
        kernels.quantize_blocks(w, format, target=target, engine=engine),
        by_gguf(w, format),
    )
    compared = slice(None) if il.Target("native").arch == "x86" else slice(2)
    assert_same(got[:, compared], expected[:, compared])


@each_format
def test_many_blocks_and_other_floats(format):
    w = noise(131, 2080)
    assert_same(kernels.quantize_blocks(w, format), by_gguf(w, format))
    halves = [w[:2].astype(dtype) for dtype in (np.float16, ml_dtypes.bfloat16)]
    for other in (*halves, w[:2] * np.float64(1.1), np.full((1, 32), 1e-300)):
        assert_same(kernels.quantize_blocks(other, format), by_gguf(other, format))


@pytest.mark.parametrize(("format", "target", "engine", "mnemonic"), PRODUCTS)
def test_product_of_any_bytes(format, target, engine, mnemonic):
    rng = np.random.default_rng(0)
    blocks = rng.integers(0, 256, (35, 2, FORMATS[format]), np.uint8)
    blocks[..., :2] = noise(35, 2, 1).astype("float16").view(np.uint8)
    blocks[:4, :, 2:] = np.array([0x00, 0xFF, 0x80, 0x7F])[:, None, None]
    blocks[4, :, :2] = 1, 0  # the least float16
    data, x = blocks.reshape(35, -1), noise(9, 64)
    x[0], x[1], x[2, :32], x[8] = 3, -3, 0, 1
    packed = kernels.pack_blocks(data, format)
    with il.record() as ran:
        got = kernels.matmul_blocks(x, packed, target=target, engine=engine)
    assert_is_product(got, x, data, format)
    assert mnemonic is None or mnemonic in ran[0].get_source("asm")


@each_format
@pytest.mark.parametrize(("m", "n", "k"), [(1, 1, 32), (7, 16, 96), (8, 47, 576), (43, 51, 8192)])
def test_a_row_does_not_depend_on_its_neighbours_or_on_threads(format, m, n, k):
    x, (data, packed) = noise(m, k), random_packed(n, k, format)
    before = il.get_num_threads()
    try:
        il.set_num_threads(3)
        got = kernels.matmul_blocks(x, packed)
        il.set_num_threads(1)
        assert_same(kernels.matmul_blocks(x, packed), got)
    finally:
        il.set_num_threads(before)
    assert_is_product(got, x, data, format)
    assert_same(np.stack([kernels.matmul_blocks(row, packed) for row in x]), got)
    assert_same(kernels.matmul_blocks(x[None, :, None], packed), got[None, :, None])


@each_format
def test_what_is_not_finite_spoils_only_its_own_outputs(format):
    x, w = noise(10, 64), noise(18, 64)
    x[1, 3], x[4, 40], x[9, 0], w[2, 7], w[17, 63] = np.nan, np.inf, 1e7, np.nan, -np.inf
    packed = kernels.pack_blocks(kernels.quantize_blocks(w, format), format)
    spoiled = np.isin(range(10), [1, 4, 9])[:, None] | np.isin(range(18), [2, 17])
    assert_same(~np.isfinite(kernels.matmul_blocks(x, packed)), spoiled)


@each_format
def test_data_as_files_give_it(format, tmp_path):
    x, (data, packed) = noise(64), random_packed(5, 64, format)
    (path := tmp_path / "weights").write_bytes(b"?" + data.tobytes())
    with path.open("rb") as file:
        mapped = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))[1:]
    flat = [data.tobytes(), bytearray(data), mapped, data.ravel(), data]
    others = [kernels.pack_blocks(each, format, shape=(5, 64)) for each in flat]
    others.append(kernels.pack_blocks(np.memmap(path, "uint8", "r", 1, data.shape), format))
    others += [pickle.loads(pickle.dumps(packed)), copy.deepcopy(packed)]
    expected = kernels.matmul_blocks(x, packed)
    data[...] = 0  # each has a copy of its own
    for other in others:
        assert_same(kernels.matmul_blocks(x, other), expected)


def zeros(*shape):
    return np.zeros(shape, "uint8")


def product(x):
    return kernels.matmul_blocks(x, kernels.pack_blocks(zeros(2, 36), "Q4_0"))


REFUSALS = {
    "K a multiple of 32": lambda: kernels.quantize_blocks(noise(2, 48), "Q4_0"),
    "format must be one of 'Q4_0', 'Q8_0'": lambda: kernels.quantize_blocks(noise(2, 32), "Q4_K"),
    "target must be a CPU": lambda: kernels.quantize_blocks(noise(2, 32), "Q4_0", target="cuda"),
    "format must be": lambda: kernels.pack_blocks(zeros(2, 18), None),
    "no whole number of Q8_0 blocks": lambda: kernels.pack_blocks(zeros(2, 36), "Q8_0"),
    "give shape=": lambda: kernels.pack_blocks(bytes(36), "Q4_0"),
    "2 rows of 18 bytes": lambda: kernels.pack_blocks(bytes(35), "Q4_0", shape=(2, 32)),
    "1 rows of 36 bytes": lambda: kernels.pack_blocks(zeros(2, 18), "Q4_0", shape=(1, 64)),
    "multiple of 32, not 16": lambda: kernels.pack_blocks(bytes(18), "Q4_0", shape=(2, 16)),
    "shape must be": lambda: kernels.pack_blocks(bytes(18), "Q4_0", shape=32),
    "not array": lambda: kernels.pack_blocks(bytes(18), "Q4_0", shape=np.array(32)),
    "each size in shape": lambda: kernels.pack_blocks(bytes(18), "Q4_0", shape=(-1, 32)),
    "pack_blocks returns, not ndarray": lambda: kernels.matmul_blocks(noise(32), zeros(1, 18)),
    r"x must have shape \(..., 64\)": lambda: product(noise(64, 32)),
    "x must have shape": lambda: product(np.float32(1)),
}


@pytest.mark.parametrize("words", REFUSALS)
def test_refusals(words):
    with pytest.raises(il.Error, match=words):
        REFUSALS[words]()
