"""Simplification and proofs, held against evaluation at every point of a small box."""

import operator
import random

import numpy as np
import pytest
from support import nodes

import intrinlab as il
from intrinlab import arith, te, tir

i, j, k = (tir.Var(name) for name in "ijk")
n = te.size_var("n")
x, byte = tir.Var("x", "float32"), tir.Var("byte", "int8")

NUMPY = {
    tir.Add: np.add, tir.Sub: np.subtract, tir.Mul: np.multiply, tir.FloorDiv: np.floor_divide,
    tir.FloorMod: np.mod, tir.Min: np.minimum, tir.Max: np.maximum, tir.LT: np.less,
    tir.LE: np.less_equal, tir.GT: np.greater, tir.GE: np.greater_equal, tir.EQ: np.equal,
    tir.NE: np.not_equal, tir.Conditional: np.where,
}  # fmt: skip
OPERATORS = [operator.add, operator.add, operator.sub, operator.mul, operator.floordiv]
OPERATORS += [operator.mod, tir.min, tir.max]
COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]


def evaluate(expr, points):
    if isinstance(expr, tir.Var):
        return points[expr]
    if isinstance(expr, tir.IntImm):
        return np.full(points[i].shape, expr.value)
    with np.errstate(divide="ignore"):
        return NUMPY[type(expr)](*(evaluate(child, points) for child in expr.children))


def random_index(rng, depth):
    if depth == 0:
        return rng.choice([i, j, k]) * rng.choice([1, 1, 1, 2, 4, 8, -1, -3])
    a = random_index(rng, depth - 1)
    constant = rng.choice([-4, -1, 0, 2, 3, 4, 8, 16])
    b = constant if rng.random() < 0.5 else random_index(rng, rng.randrange(depth))
    if rng.random() < 0.1:
        return tir.if_then_else(rng.choice(COMPARISONS)(a, b), a, random_index(rng, depth - 1))
    return rng.choice(OPERATORS)(a, b)


def random_cases(seed, count):
    """Yield an index, bounds for its variables, and every point inside those bounds."""
    rng = random.Random(seed)
    for _ in range(count):
        starts = [rng.choice([0, 0, 1, -5]) for _ in range(3)]
        bounds = {v: (s, s + rng.randint(1, 9)) for v, s in zip((i, j, k), starts, strict=True)}
        grids = np.meshgrid(*(np.arange(*ends) for ends in bounds.values()))
        points = dict(zip(bounds, grids, strict=True))
        if rng.random() < 0.3:  # a triangular nest
            bounds[k] = (bounds[k][0], tir.min(bounds[k][1], bounds[k][0] + i - bounds[i][0] + 1))
            inside = points[k] < evaluate(bounds[k][1], points)
            points = {var: values[inside] for var, values in points.items()}
        yield random_index(rng, rng.randint(1, 4)), bounds, points


@pytest.mark.parametrize("seed", range(3))
def test_simplify_keeps_every_value(seed):
    shorter = 0
    for expr, bounds, points in random_cases(seed, 150):
        simple = arith.simplify(expr, bounds)
        assert (evaluate(simple, points) == evaluate(expr, points)).all(), (expr, bounds, simple)
        shorter += len(nodes(simple, tir.Binary)) < len(nodes(expr, tir.Binary))
    assert shorter > 30


@pytest.mark.parametrize("seed", range(3, 6))
def test_can_prove_never_claims_what_only_just_fails(seed):
    proved = 0
    for expr, bounds, points in random_cases(seed, 70):
        values = evaluate(expr, points)
        low, high = int(values.min()), int(values.max())
        for false in (expr > low, expr < high, expr != high):
            assert not arith.can_prove(false, bounds), (false, bounds)
        proved += arith.can_prove(tir.all(expr >= low, expr <= high), bounds)
    assert proved > 20


@pytest.mark.parametrize(
    ("expr", "bounds", "expected"),
    [
        (i + j - i, {}, "j"),
        (i // 4 * 4 + i % 4, {}, "i"),
        ((i * 8 + j) // 8, {j: (0, 8)}, "i"),
        ((i * 8 + j) // 16, {j: (0, 8)}, "i // 2"),
        ((i * n + j) % n, {j: (0, n)}, "j"),
        (tir.min(i, n - 1), {i: (0, n)}, "i"),
        (i * 4 + j < n, {i: (0, n // 4), j: (0, 4)}, "True"),
        (i * 4 + j < n, {i: (0, (n + 3) // 4), j: (0, 4)}, "i * 4 + j < n"),
        (n < 0, {}, "False"),
        (i < 0, {}, "i < 0"),
    ],
    ids=str,
)
def test_what_schedules_rely_on(expr, bounds, expected):
    assert str(arith.simplify(expr, bounds)) == expected


@pytest.mark.parametrize(
    "expr", [x - x, x * 0, x + 0, x == x, byte + 1 > byte, byte * 2 // 2], ids=str
)
def test_data_may_be_nan_or_wrap(expr):
    assert arith.simplify(expr) is expr


@pytest.mark.parametrize(
    ("use", "reason"),
    [
        (lambda: arith.simplify(i, {i: 4}), r"\(start, stop\)"),
        (lambda: arith.simplify(i, {i: (0, 1, 2)}), r"\(start, stop\)"),
        (lambda: arith.simplify(x, {x: (0, 1)}), "int64 variables"),
        (lambda: arith.can_prove(i + 1), "must be bool"),
    ],
)
def test_refused(use, reason):
    with pytest.raises(il.ArgumentTypeError, match=reason):
        use()
