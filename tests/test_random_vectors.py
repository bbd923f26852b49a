"""Random vector expressions of any length: compiled code must agree with the interpreter."""

import operator

import numpy as np
import pytest
from support import FLOATS, INTEGERS, WAYS, edge_values, on_vectors, random_values

from intrinlab import tir

DTYPES = INTEGERS + FLOATS
ANY_NUMBERS = [operator.add, operator.sub, operator.mul, tir.min, tir.max]
INTEGERS_ONLY = [
    operator.floordiv, operator.mod, operator.and_, operator.xor, operator.lshift, operator.rshift,
]  # fmt: skip


def grow(rng, values):
    def pick(items):
        return items[rng.integers(len(items))]

    a, lanes = pick(values), values[0].dtype.lanes
    b = pick([pick(values), tir.const(int(rng.integers(9)))]).astype(a.dtype)
    mask = pick([operator.lt, operator.ne, operator.ge])(a, b)
    bits = f"uint{a.dtype.bits}x{lanes}"
    recipes = [
        lambda: pick(ANY_NUMBERS + INTEGERS_ONLY * a.dtype.is_integer)(a, b),
        lambda: pick(ANY_NUMBERS + INTEGERS_ONLY * a.dtype.is_integer)(b, a),
        lambda: a.astype(pick(DTYPES)),
        lambda: tir.select(mask, pick(values), a.astype("float32")),
        lambda: a[rng.integers(lanes, size=lanes)],
        lambda: a[pick(values).astype("int32")],
        lambda: tir.compress(a, mask),
        lambda: tir.bits_to_mask(tir.mask_to_bits(mask) >> 1, lanes).astype(a.dtype),
        lambda: tir.if_then_else(tir.any_lane(mask), a, b),
        lambda: tir.reduce_max(a.astype(bits)) + tir.popcount(b.astype(bits)),
        lambda: tir.reinterpret(
            bits, tir.reinterpret(f"uint8x{a.dtype.total_bits // 8}", a.astype(bits))[::-1]
        ),
    ]
    return pick(recipes)()


def check_seed(seed, ways=WAYS):
    rng = np.random.default_rng(seed)
    lanes, arrays = int(rng.choice([2, 3, 4, 5, 7, 8, 12, 16, 33])), []
    for dtype in rng.choice(DTYPES, 3):
        edges = rng.choice(edge_values(dtype), lanes)
        arrays.append(np.where(rng.random(lanes) < 0.4, edges, random_values(rng, dtype, lanes)))

    def program(*values):
        values, steps = list(values), np.random.default_rng(seed)
        for _ in range(10):
            values.append(grow(steps, values))
        return tir.vectorcombine(
            f"float64x{4 * lanes}", *(v.astype("float64") for v in values[-4:])
        )

    expected = on_vectors(program, *arrays, engine="interpreter")
    for name, way in ways.items():
        np.testing.assert_array_equal(
            on_vectors(program, *arrays, **way), expected, f"{seed} {name}"
        )


@pytest.mark.parametrize("seed", [*range(24), 54])
def test_random_vector_expressions_agree(seed):
    check_seed(seed)
