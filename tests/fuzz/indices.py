"""Index arithmetic, simplified and reasoned about, held against evaluation at every point."""

import functools
from types import SimpleNamespace

import numpy as np

from intrinlab import arith, te, tir
from intrinlab.arith.bounds import bounds

# Each range may use the variables before it. The size `n` and the int8 `x` are not known.
STOPS = {
    "i": ["4", "1", "7", "n", "n // 4", "(n + 3) // 4", "2 * n"],
    "j": ["4", "2", "3", "8", "n", "i + 1", "tir.min(4, n - i * 4)"],
    "k": ["2", "4", "5", "j", "n - j", "i % 3 + 1"],
}
POINTS = {"n": [0, 1, 2, 3, 4, 5, 8, 9], "x": [-128, -1, 0, 5, 127]}
LEAVES = ["i", "j", "k", "i", "j", "k", "n"]
DATA = ["x", "x + 100", "x * 2", "abs(x)", "x & 7", "x >> 2", "x // 3", "x % 5", "-x"]
NUMBERS = [1, 2, 3, 4, 8, 16, 0, -1, -3, -4]
FORMS = ["(a + b)"] * 3 + ["(a - b)", "(a // b)", "(a % b)"] * 2
FORMS += ["tir.min(a, b)", "tir.max(a, b)"]

ONE = tir.const(1, "int64")
ON_ARRAYS = SimpleNamespace(
    min=np.minimum, max=np.maximum, if_then_else=np.where, select=np.where,
    let=lambda value, body: body(value),
)  # fmt: skip
NODES = {
    tir.Add: np.add, tir.Sub: np.subtract, tir.Mul: np.multiply, tir.FloorDiv: np.floor_divide,
    tir.FloorMod: np.mod, tir.Min: np.minimum, tir.Max: np.maximum, tir.LT: np.less,
    tir.LE: np.less_equal, tir.GT: np.greater, tir.GE: np.greater_equal, tir.EQ: np.equal,
    tir.NE: np.not_equal, tir.And: np.bitwise_and, tir.Or: np.bitwise_or, tir.Not: np.invert,
    tir.ShiftRight: np.right_shift, tir.Conditional: np.where, tir.Select: np.where,
    tir.Call: np.abs,
}  # fmt: skip


def _index(depth, choices):
    if depth == 0 or not choices.chance(85):
        if choices.chance(10):
            return f'({choices.pick(DATA)}).astype("int64")'
        leaf, scale = choices.pick(LEAVES), choices.pick([1, 1, 1, 2, 4, 8, -1, -3, "n"])
        return leaf if scale == 1 else f"({leaf} * {scale})"

    def smaller():
        return choices.part(functools.partial(_index, depth - 1))

    def other():
        return smaller() if choices.chance(50) else str(choices.pick([*NUMBERS, "n", "(n + 1)"]))

    def condition():
        test = f"({smaller()} {choices.pick(['<', '<=', '>', '>=', '==', '!='])} {other()})"
        if choices.chance(25):
            return choices.pick(["~{}", "({} & {})", "({} | {})"]).format(test, condition())
        return test

    match choices.pick(["binary"] * 8 + ["scale", "rejoin", "choice", "choice", "let"]):
        case "binary":
            form = choices.pick(FORMS).replace("(a", "({}").replace("b)", "{})")
            return form.format(smaller(), other())
        case "scale":
            return f"({smaller()} * {choices.pick([*NUMBERS, *LEAVES])})"
        case "rejoin":
            value, divisor = smaller(), other()
            scale = other() if choices.chance(25) else divisor
            return f"({value} // {divisor} * {scale} + {value} % {divisor})"
        case "let":
            return f"tir.let({smaller()}, lambda {choices.pick('ijk')}: {smaller()})"
    kind = choices.pick(["if_then_else", "if_then_else", "select"])
    return f"tir.{kind}({condition()}, {smaller()}, {other()})"


def generate(choices, ways=()):
    source = _index(choices.pick([1, 2, 2, 3, 3]), choices)
    ranges = {name: (choices.pick([0, 0, 0, 1, -5]), choices.pick(x)) for name, x in STOPS.items()}
    return {"source": source, "ranges": ranges}


def _points(ranges):
    points = dict(zip(POINTS, (x.ravel() for x in np.meshgrid(*POINTS.values())), strict=True))
    points["x"] = points["x"].astype(np.int8)
    for name, (start, stop) in ranges.items():
        stops = np.broadcast_to(eval(stop, {"tir": ON_ARRAYS, **points}), points["n"].shape)
        old, steps = np.nonzero(np.arange(start, 20) < stops[:, None])
        points = {key: values[old] for key, values in points.items()} | {name: start + steps}
    return points


def _evaluate(expr, points):
    match expr:
        case tir.Var():
            return points[expr]
        case tir.IntImm(dtype, number):
            return dtype.numpy.type(number)
        case tir.Cast(dtype, source):
            return _evaluate(source, points).astype(dtype.numpy)
        case tir.Let(var, value, body):
            return _evaluate(body, points | {var: _evaluate(value, points)})
    return NODES[type(expr)](*(_evaluate(child, points) for child in expr.children))


@np.errstate(all="ignore")
def check(source, ranges):
    variables = {name: tir.Var(name) for name in ranges}
    variables |= {"n": te.size_var("n"), "x": tir.Var("x", "int8")}
    named, scope = _points(ranges), {"tir": tir, **variables}
    points = {variables[name]: values for name, values in named.items()}
    loops = {variables[name]: (x, eval(stop, scope)) for name, (x, stop) in ranges.items()}
    expr, values = eval(source, scope), eval(source, {"tir": ON_ARRAYS, **named})

    simple = arith.simplify(expr, loops)
    assert (_evaluate(simple, points) == values).all(), f"it became {simple}"
    if not values.size:
        return

    low, high = int(values.min()), int(values.max())
    for false in (expr > low, expr < high, expr != high):
        assert not arith.can_prove(false, loops), f"it proved {false}"

    if form := arith.detect_linear_equation(expr, list(loops)):
        line = sum(slope * var for slope, var in zip(form, [*loops, 1], strict=True))
        assert (_evaluate(line, points) == values).all(), f"its linear form is {form}"

    ends = {var: (tir.const(x, "int64"), stop - ONE) for var, (x, stop) in loops.items()}
    if box := bounds(simple, ends, arith._scope(expr, loops)):
        low, high = (_evaluate(end, points) for end in box)
        assert ((low <= values) & (values <= high)).all(), f"its bounds are {box}"
